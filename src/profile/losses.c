#include "profile/losses.h"

#include "base/notes.h"

/* Lost samples come in bursts, so they take more from some functions than from others. */
static const double max_lost_percent = 10;

void losses_take(struct losses *losses, struct recording *recording, const struct record *record,
                 const struct event *event)
{
    (void)event;
    losses->in_rings += record->type == PERF_RECORD_LOST ? lost_decode(record) : 0;
    losses->by_event += record->type == PERF_RECORD_LOST_SAMPLES ? lost_decode(record) : 0;
    recording->totals.throttles += record->type == PERF_RECORD_THROTTLE;
}

void losses_finish(struct losses *losses, struct recording *recording)
{
    recording->end = run_end_from_json(modules_carried(recording->modules, "end"));
    if (recording->end.kind == END_SIGNAL) {
        OWNED(free) char *end = run_end_text(recording->end);
        note_add(&recording->notes, "%s", end);
    }
    /* Where events count their losses, perf ends the file by stating the rings' losses again. */
    bool is_restated = recording->header->events.items[0]->attr.read_format & PERF_FORMAT_LOST;
    uint64_t lost = recording->totals.lost =
        is_restated ? MAX(losses->in_rings, losses->by_event) : losses->in_rings + losses->by_event;
    if (lost)
        note_add(&recording->notes,
                 "%s samples (%.1f%%) were lost while recording; a lower -F or a larger -m helps",
                 text_of_count(lost).text, percent_of(lost, lost + recording->totals.samples));
    if (recording->totals.throttles)
        note_add(&recording->notes,
                 "the kernel throttled sampling %s times, which leaves gaps; a lower -F helps",
                 text_of_count(recording->totals.throttles).text);
    const char *off_cpu_stacks =
        json_string_value(modules_carried(recording->modules, "off_cpu_stacks"));
    if (off_cpu_stacks)
        note_add(&recording->notes,
                 "the stacks of time off the CPU are %s: exact ones need "
                 "kernel.perf_event_paranoid=1 while recording",
                 off_cpu_stacks);
}

static bool is_cut_short(const struct recording *recording)
{
    vector_each(note, reader_notes(recording->reader))
        if (text_starts(*note, "the recording "))
            return true;
    return false;
}

char *recording_why_incomplete(const struct recording *recording)
{
    const struct recording_totals *totals = &recording->totals;
    double lost = percent_of(totals->lost, totals->lost + totals->samples);
    if (is_cut_short(recording))
        return xstrdup("the file is cut short or unfinished");
    if (run_end_is_failure(recording->end))
        return run_end_text(recording->end);
    if (lost > max_lost_percent)
        return xformat("%.0f%% of its samples were lost", lost);
    return NULL;
}
