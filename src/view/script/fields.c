#include "view/script/fields.h"

#include "base/format/choice.h"
#include "base/text.h"

static const struct {
    const char *name;
    enum script_field field;
    uint64_t needs; /* one of these in sample_type */
} known_fields[] = {
    {"comm", FIELD_COMM, 0},
    {"pid", FIELD_PID, PERF_SAMPLE_TID},
    {"tid", FIELD_TID, PERF_SAMPLE_TID},
    {"cpu", FIELD_CPU, PERF_SAMPLE_CPU},
    {"misc", FIELD_MISC, 0},
    {"time", FIELD_TIME, PERF_SAMPLE_TIME},
    {"period", FIELD_PERIOD, 0},
    {"event", FIELD_EVENT, 0},
    {"trace", FIELD_TRACE, 0},
    {"addr", FIELD_ADDR, PERF_SAMPLE_ADDR},
    {"data_src", FIELD_DATA_SRC, PERF_SAMPLE_DATA_SRC},
    {"weight", FIELD_WEIGHT, PERF_SAMPLE_WEIGHT_TYPE},
    {"ip", FIELD_IP, 0},
    {"sym", FIELD_SYM, 0},
    {"symoff", FIELD_SYMOFF, 0},
    {"dso", FIELD_DSO, 0},
    {"dsoff", FIELD_DSOFF, 0},
    {"srcline", FIELD_SRCLINE, 0},
    {"brstack", FIELD_BRSTACK, PERF_SAMPLE_BRANCH_STACK},
    {"brstacksym", FIELD_BRSTACKSYM, PERF_SAMPLE_BRANCH_STACK},
    {"brstackoff", FIELD_BRSTACKOFF, PERF_SAMPLE_BRANCH_STACK},
};

void script_field_names(string_vector *names)
{
    CHOICE_LIST(known_fields, names);
}

static struct error *add_field(struct field_choice *choice, const char *word)
{
    const char *name = word + (*word == '+' || *word == '-');
    size_t index;
    TRY(CHOICE_FIND("field", name, known_fields, &index));
    *(*word == '-' ? &choice->removed : &choice->added) |= known_fields[index].field;
    choice->replaces_default |= name == word;
    return NULL;
}

struct error *script_fields_parse(struct script_fields *fields, const char *text)
{
    static const char *const prefixes[EVENT_CLASSES] = {"hw:", "sw:", "trace:", "raw:"};
    enum event_class only = 0;
    while (only < EVENT_CLASSES && !text_starts(text, prefixes[only]))
        only++;
    OWNED(strings) string_vector words = {0};
    text_split(text + (only < EVENT_CLASSES ? strlen(prefixes[only]) : 0), ", ", &words);
    struct field_choice choice = {.replaces_default = !words.count};
    vector_each(word, &words)
        TRY(add_field(&choice, *word));
    for (enum event_class class = 0; class < EVENT_CLASSES; class ++) {
        struct field_choice *own = &fields->by_class[class];
        if (only != EVENT_CLASSES && only != class)
            continue;
        if (choice.replaces_default)
            *own = choice;
        own->added = (own->added | choice.added) & ~choice.removed;
        own->removed = (own->removed & ~choice.added) | choice.removed;
    }
    return NULL;
}

unsigned script_fields_for(const struct script_fields *fields, const struct event *event)
{
    const struct perf_event_attr *attr = &event->attr;
    enum event_class class = attr->type == PERF_TYPE_HARDWARE     ? CLASS_HARDWARE
                             : attr->type == PERF_TYPE_SOFTWARE   ? CLASS_SOFTWARE
                             : attr->type == PERF_TYPE_TRACEPOINT ? CLASS_TRACEPOINT
                                                                  : CLASS_OTHER;
    const struct field_choice *choice = &fields->by_class[class];
    unsigned defaults = FIELD_COMM | FIELD_TID | FIELD_CPU | FIELD_TIME | FIELD_EVENT |
                        (class == CLASS_TRACEPOINT ? FIELD_TRACE : FIELD_PERIOD);
    if (class != CLASS_TRACEPOINT || attr_has_stacks(attr))
        defaults |= FIELD_IP | FIELD_SYM | FIELD_SYMOFF | FIELD_DSO;
    if (class == CLASS_OTHER)
        defaults |= FIELD_ADDR | FIELD_DATA_SRC | FIELD_WEIGHT;
    unsigned chosen =
        ((choice->replaces_default ? 0 : defaults) | choice->added) & ~choice->removed;
    for (size_t i = 0; i < ARRAY_SIZE(known_fields); i++)
        if (known_fields[i].needs && !(attr->sample_type & known_fields[i].needs))
            chosen &= ~(unsigned)known_fields[i].field;
    return chosen;
}

struct error *script_fields_check(const struct script_fields *fields, unsigned available)
{
    unsigned wanted = ~0U;
    for (enum event_class class = 0; class < EVENT_CLASSES; class ++)
        wanted &= fields->by_class[class].added;
    for (size_t i = 0; i < ARRAY_SIZE(known_fields); i++)
        if (wanted & ~available & known_fields[i].field)
            return error_new(ERROR_UNSUPPORTED, "the recording's samples have no '%s' field",
                             known_fields[i].name);
    return NULL;
}
