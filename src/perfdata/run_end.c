#include "perfdata/run_end.h"

static const struct {
    const char *word, *number_key, *text;
} kinds[END_KINDS] = {
    [END_NOT_KNOWN] = {"", NULL, ""},
    [END_EXIT] = {"exit", "status", "the program exited with status"},
    [END_SIGNAL] = {"signal", "signal", "the program was killed by signal"},
    [END_INTERRUPTED] = {"interrupted", NULL, "the user interrupted the program"},
    [END_STOPPED] = {"stopped", NULL, "the user stopped the recording"},
    [END_DURATION] = {"duration", NULL, "the time given by --duration was up"},
    [END_TARGETS_GONE] = {"targets_gone", NULL, "the attached tasks ended"},
};

json_t *run_end_to_json(struct run_end end)
{
    if (end.kind == END_NOT_KNOWN)
        return json_null();
    json_t *json = json_pack("{ss}", "how", kinds[end.kind].word);
    if (kinds[end.kind].number_key)
        json_put(json, kinds[end.kind].number_key, json_integer(end.number));
    return json;
}

struct run_end run_end_from_json(const json_t *json)
{
    const char *word = json_string_value(json_object_get(json, "how")) ?: "";
    for (enum run_end_kind kind = END_EXIT; kind < END_KINDS; kind++)
        if (text_equal(word, kinds[kind].word))
            return (struct run_end){
                kind, (int)json_integer_value(json_object_get(json, kinds[kind].number_key ?: ""))};
    return (struct run_end){0};
}

char *run_end_text(struct run_end end)
{
    const char *text = kinds[end.kind].text;
    const char *signal = end.kind == END_SIGNAL ? sigabbrev_np(end.number) : NULL;
    if (signal)
        return xformat("%s %d (SIG%s)", text, end.number, signal);
    return kinds[end.kind].number_key ? xformat("%s %d", text, end.number) : xstrdup(text);
}

bool run_end_is_failure(struct run_end end)
{
    return end.kind == END_SIGNAL || end.kind == END_INTERRUPTED ||
           (end.kind == END_EXIT && end.number);
}
