#include "profile/tree/sort_key.h"

#include "base/format/choice.h"

/* What a key takes of a frame. That is the sample's own, unless the key names a label. */
enum frame_aspect { NO_FRAME, OF_OBJECT, OF_FUNCTION, OF_LINE, OF_ADDRESS };

#define OWN_FRAME LABEL_KEYS

static const struct {
    const char *name, *alias, *title;
    enum label_key label;
    enum frame_aspect aspect;
} descriptions[SORT_KEY_COUNT] = {
    [SORT_COMM] = {"comm", "command", "Command", LABEL_COMM, NO_FRAME},
    [SORT_PID] = {"pid", "tgid", "Pid", LABEL_PID, NO_FRAME},
    [SORT_TID] = {"tid", "thread", "Tid", LABEL_TID, NO_FRAME},
    [SORT_CPU] = {"cpu", "cpu", "CPU", LABEL_CPU, NO_FRAME},
    [SORT_DSO] = {"dso", "object", "Object", OWN_FRAME, OF_OBJECT},
    [SORT_SYMBOL] = {"symbol", "sym", "Function", OWN_FRAME, OF_FUNCTION},
    [SORT_SRCLINE] = {"srcline", "line", "Source line", OWN_FRAME, OF_LINE},
    [SORT_REGION] = {"region", "region", "Region", LABEL_REGION, NO_FRAME},
    [SORT_STATE] = {"state", "state", "State", LABEL_STATE, NO_FRAME},
    [SORT_FILE] = {"file", "recording", "Recording", LABEL_FILE, NO_FRAME},
    [SORT_DSO_FROM] = {"dso_from", "dso_from", "Source object", LABEL_BRANCH_FROM, OF_OBJECT},
    [SORT_SYMBOL_FROM] = {"symbol_from", "sym_from", "Source function", LABEL_BRANCH_FROM,
                          OF_FUNCTION},
    [SORT_SRCLINE_FROM] = {"srcline_from", "line_from", "From line", LABEL_BRANCH_FROM, OF_LINE},
    [SORT_ADDRESS_FROM] = {"addr_from", "addr_from", "Source address", LABEL_BRANCH_FROM,
                           OF_ADDRESS},
    [SORT_DSO_TO] = {"dso_to", "dso_to", "Target object", OWN_FRAME, OF_OBJECT},
    [SORT_SYMBOL_TO] = {"symbol_to", "sym_to", "Target function", OWN_FRAME, OF_FUNCTION},
    [SORT_SRCLINE_TO] = {"srcline_to", "line_to", "To line", OWN_FRAME, OF_LINE},
    [SORT_ADDRESS_TO] = {"addr_to", "addr_to", "Target address", OWN_FRAME, OF_ADDRESS},
    [SORT_MISPREDICT] = {"mispredict", "mispredict", "Mispredicted", LABEL_BRANCH_PREDICTION,
                         NO_FRAME},
    [SORT_CYCLES] = {"cycles", "cycles", "Cycles", LABEL_BRANCH_CYCLES, NO_FRAME},
    [SORT_IN_TX] = {"in_tx", "in_tx", "In transaction", LABEL_BRANCH_IN_TRANSACTION, NO_FRAME},
    [SORT_ABORT] = {"abort", "abort", "Abort", LABEL_BRANCH_ABORT, NO_FRAME},
    [SORT_BRANCH_TYPE] = {"branch_type", "type", "Type", LABEL_BRANCH_TYPE, NO_FRAME},
    [SORT_BRANCH_PRIVILEGE] = {"branch_priv", "priv", "Level", LABEL_BRANCH_PRIVILEGE, NO_FRAME},
};

void sort_key_names(string_vector *names)
{
    CHOICE_LIST(descriptions, names);
}

struct error *sort_keys_parse(const char *list, struct sort_keys *keys)
{
    OWNED(strings) string_vector names = {0}, known = {0};
    text_split(list, ", ", &names);
    keys->count = 0;
    vector_each(name, &names) {
        enum sort_key key = 0;
        while (key < SORT_KEY_COUNT && !text_equal(*name, descriptions[key].name) &&
               !text_equal(*name, descriptions[key].alias))
            key++;
        if (key == SORT_KEY_COUNT) {
            sort_key_names(&known);
            return choice_unknown("sort key", *name, &known);
        }
        if (!sort_keys_have(keys, key))
            keys->keys[keys->count++] = key;
    }
    return keys->count ? NULL : error_new(ERROR_USAGE, "--sort needs at least one key");
}

bool sort_keys_have(const struct sort_keys *keys, enum sort_key key)
{
    for (size_t i = 0; i < keys->count; i++)
        if (keys->keys[i] == key)
            return true;
    return false;
}

bool sort_keys_are_of_branches(const struct sort_keys *keys)
{
    for (size_t i = 0; i < keys->count; i++)
        if (keys->keys[i] >= SORT_DSO_FROM)
            return true;
    return false;
}

bool sort_keys_need_lines(const struct sort_keys *keys)
{
    return sort_keys_have(keys, SORT_SRCLINE) || sort_keys_have(keys, SORT_SRCLINE_FROM) ||
           sort_keys_have(keys, SORT_SRCLINE_TO);
}

const char *sort_key_name(enum sort_key key)
{
    return descriptions[key].name;
}

const char *sort_key_title(enum sort_key key)
{
    return descriptions[key].title;
}

bool sort_key_is_of_frame(enum sort_key key)
{
    return descriptions[key].label == OWN_FRAME;
}

static struct sort_value number_value(int64_t number)
{
    return (struct sort_value){.number = number, .identity = (uint64_t)number};
}

static struct sort_value text_value(const char *text)
{
    return (struct sort_value){text, .identity = hash_bytes(text, strlen(text))};
}

static struct sort_value frame_value(enum frame_aspect aspect, const struct functions *functions,
                                     uint32_t frame)
{
    const struct frame_functions *own = &functions->frames.items[frame];
    switch (aspect) {
    case OF_OBJECT:
        return text_value(frame == TRUNCATED_FRAME
                              ? TRUNCATED_NAME
                              : function_object(frame_function(functions, frame)));
    case OF_FUNCTION:
        return (struct sort_value){frame_function(functions, frame)->name,
                                   .identity = own->function};
    case OF_ADDRESS:
        return (struct sort_value){intern_get(&functions->texts, own->address), .identity = frame};
    default:
        return (struct sort_value){intern_get(&functions->source_lines, own->source_line),
                                   .identity = own->source_line};
    }
}

struct sort_value sort_key_value(enum sort_key key, const struct functions *functions,
                                 uint32_t labels, uint32_t frame)
{
    const struct label_sets *sets = &functions->profile->labels;
    enum label_key label = descriptions[key].label;
    if (descriptions[key].aspect != NO_FRAME)
        return frame_value(descriptions[key].aspect, functions,
                           label == OWN_FRAME ? frame : label_value(sets, labels, label));
    const char *text = label_text(sets, labels, label);
    return text ? text_value(text) : number_value((int32_t)label_value(sets, labels, label));
}
