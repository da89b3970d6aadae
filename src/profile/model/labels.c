#include "profile/model/labels.h"

#include "perfdata/records/branch.h"

enum { MAX_WORDS = 4 };

static const struct {
    enum label_type type;
    const char *otherwise;        /* for a text that is absent, or a choice that has no word */
    const char *words[MAX_WORDS]; /* of a choice */
    const char *(*word_of)(unsigned value); /* instead; "" if there is none */
} keys[LABEL_KEYS] = {
    [LABEL_COMM] = {LABEL_IS_TEXT, .otherwise = ""},
    [LABEL_PID] = {.type = LABEL_IS_NUMBER},
    [LABEL_TID] = {.type = LABEL_IS_NUMBER},
    [LABEL_CPU] = {.type = LABEL_IS_NUMBER},
    [LABEL_STATE] = {LABEL_IS_CHOICE, .words = {"on-cpu", "blocked", "preempted"}},
    [LABEL_REGION] = {LABEL_IS_TEXT, .otherwise = "[no region]"},
    [LABEL_FILE] = {LABEL_IS_TEXT, .otherwise = "[all]"},
    [LABEL_TIME_SLICE] = {.type = LABEL_IS_NUMBER},
    [LABEL_BRANCH_FROM] = {.type = LABEL_IS_FRAME},
    [LABEL_BRANCH_CYCLES] = {.type = LABEL_IS_NUMBER},
    [LABEL_BRANCH_PREDICTION] = {LABEL_IS_CHOICE, .words = {"N/A", "N", "Y"}},
    [LABEL_BRANCH_TYPE] = {LABEL_IS_CHOICE, "N/A", .word_of = branch_type_name},
    [LABEL_BRANCH_PRIVILEGE] = {LABEL_IS_CHOICE, "N/A",
                                .words = {NULL, "user", "kernel", "hypervisor"}},
    [LABEL_BRANCH_IN_TRANSACTION] = {LABEL_IS_CHOICE, .words = {".", "T"}},
    [LABEL_BRANCH_ABORT] = {LABEL_IS_CHOICE, .words = {".", "A"}},
};

uint32_t label_sets_add(struct label_sets *sets, const struct labels *labels)
{
    uint32_t id = intern(&sets->sets, labels, labels_size(labels));
    if (id >= sets->events.count)
        *vector_at(&sets->events, id) = labels->event;
    return id;
}

struct labels label_sets_get(const struct label_sets *sets, uint32_t id)
{
    struct labels labels;
    const struct interned *stored = &sets->sets.values.items[id - 1];
    memcpy(&labels, stored->bytes, stored->size);
    labels.event = sets->events.items[id];
    return labels;
}

void label_sets_cleanup(struct label_sets *sets)
{
    intern_cleanup(&sets->sets);
    vector_free(&sets->events);
    for (size_t key = 0; key < LABEL_KEYS; key++)
        intern_cleanup(&sets->texts[key]);
}

enum label_type label_type(enum label_key key)
{
    return keys[key].type;
}

uint32_t label_text_id(struct label_sets *sets, enum label_key key, const char *text)
{
    return intern_string(&sets->texts[key], text);
}

uint32_t label_value(const struct label_sets *sets, uint32_t id, enum label_key key)
{
    const struct interned *stored = &sets->sets.values.items[id - 1];
    const char *bytes = stored->bytes;
    const struct label *label = (const struct label *)(bytes + offsetof(struct labels, items));
    for (; (const char *)label < bytes + stored->size; label++)
        if (label->key == key)
            return label->value;
    return 0;
}

const char *label_text(const struct label_sets *sets, uint32_t id, enum label_key key)
{
    uint32_t value = label_value(sets, id, key);
    if (keys[key].type == LABEL_IS_TEXT && value)
        return intern_get(&sets->texts[key], value);
    const char *word = keys[key].word_of   ? keys[key].word_of(value)
                       : value < MAX_WORDS ? keys[key].words[value]
                                           : NULL;
    return word && *word ? word : keys[key].otherwise;
}
