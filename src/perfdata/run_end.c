#include "perfdata/run_end.h"

#include <signal.h>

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
    [END_TARGET_EXIT] = {"target_exit", "status", "the attached program exited with status"},
    [END_TARGET_SIGNAL] = {"target_signal", "signal", "the attached program was killed by signal"},
};

json_t *run_end_to_json(struct run_end end)
{
    if (end.kind == END_NOT_KNOWN)
        return json_null();
    json_t *json = json_pack("{ss}", "how", kinds[end.kind].word);
    if (kinds[end.kind].number_key)
        json_put(json, kinds[end.kind].number_key, json_integer(end.number));
    if (end.duration)
        json_put(json, "duration_ns", json_count(end.duration));
    return json;
}

struct run_end run_end_from_json(const json_t *json)
{
    const char *word = json_string_value(json_object_get(json, "how")) ?: "";
    for (enum run_end_kind kind = END_EXIT; kind < END_KINDS; kind++)
        if (text_equal(word, kinds[kind].word))
            return (struct run_end){
                kind, (int)json_integer_value(json_object_get(json, kinds[kind].number_key ?: "")),
                json_count_at(json, "duration_ns")};
    return (struct run_end){0};
}

char *run_end_text(struct run_end end)
{
    const char *text = kinds[end.kind].text;
    const char *signal = run_end_is_by_signal(end) ? sigabbrev_np(end.number) : NULL;
    if (end.kind == END_DURATION && end.duration)
        return xformat("%s after %s", text, text_of_duration((double)end.duration).text);
    if (signal)
        return xformat("%s %d (SIG%s)", text, end.number, signal);
    return kinds[end.kind].number_key ? xformat("%s %d", text, end.number) : xstrdup(text);
}

bool run_end_is_failure(struct run_end end)
{
    /* That is how a server is asked to end when its load is over. */
    if (end.kind == END_TARGET_SIGNAL)
        return end.number != SIGTERM && end.number != SIGINT;
    return end.kind == END_SIGNAL || end.kind == END_INTERRUPTED ||
           ((end.kind == END_EXIT || end.kind == END_TARGET_EXIT) && end.number);
}

bool run_ends_are_alike(struct run_end first, struct run_end second)
{
    if (first.kind == END_NOT_KNOWN || second.kind == END_NOT_KNOWN)
        return true;
    if (first.kind == END_TARGETS_GONE || second.kind == END_TARGETS_GONE)
        return MIN(first.kind, second.kind) == END_TARGETS_GONE;
    return first.kind == second.kind && first.number == second.number &&
           first.duration == second.duration;
}
