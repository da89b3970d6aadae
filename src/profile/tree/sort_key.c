#include "profile/tree/sort_key.h"

#include "base/format/choice.h"

static const struct {
    const char *name, *alias, *title;
    bool is_of_frame;
} descriptions[SORT_KEY_COUNT] = {
    [SORT_COMM] = {"comm", "command", "Command", false},
    [SORT_PID] = {"pid", "tgid", "Pid", false},
    [SORT_TID] = {"tid", "thread", "Tid", false},
    [SORT_CPU] = {"cpu", "cpu", "CPU", false},
    [SORT_DSO] = {"dso", "object", "Object", true},
    [SORT_SYMBOL] = {"symbol", "sym", "Function", true},
    [SORT_SRCLINE] = {"srcline", "line", "Source line", true},
    [SORT_REGION] = {"region", "region", "Region", false},
    [SORT_STATE] = {"state", "state", "State", false},
    [SORT_FILE] = {"file", "recording", "Recording", false},
    [SORT_DSO_FROM] = {"dso_from", "dso_from", "Source object", false},
    [SORT_SYMBOL_FROM] = {"symbol_from", "sym_from", "Source function", false},
    [SORT_SRCLINE_FROM] = {"srcline_from", "line_from", "From line", false},
    [SORT_ADDRESS_FROM] = {"addr_from", "addr_from", "Source address", false},
    [SORT_DSO_TO] = {"dso_to", "dso_to", "Target object", true},
    [SORT_SYMBOL_TO] = {"symbol_to", "sym_to", "Target function", true},
    [SORT_SRCLINE_TO] = {"srcline_to", "line_to", "To line", true},
    [SORT_ADDRESS_TO] = {"addr_to", "addr_to", "Target address", true},
    [SORT_MISPREDICT] = {"mispredict", "mispredict", "Mispredicted", false},
    [SORT_CYCLES] = {"cycles", "cycles", "Cycles", false},
    [SORT_IN_TX] = {"in_tx", "in_tx", "In transaction", false},
    [SORT_ABORT] = {"abort", "abort", "Abort", false},
    [SORT_BRANCH_TYPE] = {"branch_type", "type", "Type", false},
    [SORT_BRANCH_PRIVILEGE] = {"branch_priv", "priv", "Level", false},
};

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
            for (key = 0; key < SORT_KEY_COUNT; key++)
                vector_push(&known, xstrdup(descriptions[key].name));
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
    return descriptions[key].is_of_frame;
}

static struct sort_value number_value(int64_t number)
{
    return (struct sort_value){.number = number, .identity = (uint64_t)number};
}

static struct sort_value text_value(const char *text)
{
    return (struct sort_value){text, .identity = hash_bytes(text, strlen(text))};
}

static struct sort_value frame_value(enum sort_key key, const struct functions *functions,
                                     uint32_t frame)
{
    const struct frame_functions *own = &functions->frames.items[frame];
    switch (key) {
    case SORT_DSO:
    case SORT_DSO_FROM:
    case SORT_DSO_TO:
        return text_value(frame == TRUNCATED_FRAME
                              ? TRUNCATED_NAME
                              : function_object(frame_function(functions, frame)));
    case SORT_SYMBOL:
    case SORT_SYMBOL_FROM:
    case SORT_SYMBOL_TO:
        return (struct sort_value){frame_function(functions, frame)->name,
                                   .identity = own->function};
    case SORT_ADDRESS_FROM:
    case SORT_ADDRESS_TO:
        return (struct sort_value){intern_get(&functions->texts, own->address), .identity = frame};
    default:
        return (struct sort_value){intern_get(&functions->source_lines, own->source_line),
                                   .identity = own->source_line};
    }
}

static struct sort_value branch_value(enum sort_key key, const struct context *context)
{
    static const char *const predictions[] = {"N/A", "N", "Y"}, *const levels[8] = {"N/A", "user",
                                                                                    "kernel",
                                                                                    "hypervisor"};
    switch (key) {
    case SORT_MISPREDICT:
        return text_value(predictions[context->branch_prediction]);
    case SORT_CYCLES:
        return number_value(context->branch_cycles);
    case SORT_IN_TX:
        return text_value(context->branch_in_transaction ? "T" : ".");
    case SORT_ABORT:
        return text_value(context->branch_is_abort ? "A" : ".");
    case SORT_BRANCH_TYPE:
        return text_value(*branch_type_name(context->branch_type)
                              ? branch_type_name(context->branch_type)
                              : "N/A");
    default:
        return text_value(levels[context->branch_privilege] ?: "N/A");
    }
}

struct sort_value sort_key_value(enum sort_key key, const struct functions *functions,
                                 uint32_t context_id, uint32_t frame)
{
    static const char *const states[] = {"on-cpu", "blocked", "preempted"};
    const struct profile *profile = functions->profile;
    const struct context *context = &profile->contexts.items[context_id];
    switch (key) {
    case SORT_COMM:
        return (struct sort_value){intern_get(&profile->comms, context->comm),
                                   .identity = context->comm};
    case SORT_PID:
        return number_value(context->pid);
    case SORT_TID:
        return number_value(context->tid);
    case SORT_CPU:
        return number_value(context->cpu);
    case SORT_REGION:
        return text_value(context->region ? intern_get(&profile->regions, context->region)
                                          : "[no region]");
    case SORT_STATE:
        return text_value(states[context->state]);
    case SORT_FILE:
        return text_value(context->file ? intern_get(&profile->files, context->file) : "[all]");
    case SORT_DSO_FROM ... SORT_ADDRESS_FROM:
        return frame_value(key, functions, context->branch_from);
    case SORT_MISPREDICT ... SORT_BRANCH_PRIVILEGE:
        return branch_value(key, context);
    default:
        return frame_value(key, functions, frame);
    }
}
