#include "profile/sort_key.h"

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
            OWNED(free) char *choices = text_join(&known, ", ");
            return error_new(ERROR_USAGE, "unknown sort key '%s'; choose from %s", *name, choices);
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

struct sort_value sort_key_value(enum sort_key key, const struct labels *labels,
                                 uint32_t context_id, uint32_t frame)
{
    static const char *const states[] = {"on-cpu", "blocked", "preempted"};
    const struct profile *profile = labels->profile;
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
        return (struct sort_value){context->region ? intern_get(&profile->regions, context->region)
                                                   : "[no region]",
                                   .identity = context->region};
    case SORT_STATE:
        return (struct sort_value){states[context->state], .identity = context->state};
    case SORT_FILE:
        return (struct sort_value){context->file ? intern_get(&profile->files, context->file)
                                                 : "[all]",
                                   .identity = context->file};
    case SORT_DSO: {
        const char *name =
            frame == TRUNCATED_FRAME ? TRUNCATED_NAME : label_object(frame_function(labels, frame));
        return (struct sort_value){name, .identity = hash_bytes(name, strlen(name))};
    }
    case SORT_SYMBOL:
        return (struct sort_value){frame_function(labels, frame)->place.name,
                                   .identity = labels->frames.items[frame].function};
    default: {
        uint32_t line = labels->frames.items[frame].source_line;
        return (struct sort_value){intern_get(&labels->source_lines, line), .identity = line};
    }
    }
}
