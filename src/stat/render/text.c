#include "base/format/columns.h"
#include "stat/render/rates.h"
#include "stat/render/render.h"

enum { LEAST_NAME_WIDTH = 20 };

char *count_row_label(const struct count_row *row)
{
    if (row->cpu >= 0)
        return xformat("CPU%d", row->cpu);
    OWNED(free) char *name = row->name ? text_printable(row->name) : NULL;
    return name ? xformat("%s-%d", name, row->tid) : NULL;
}

static const char *unit_of(const struct counted_event *event)
{
    return attr_is_clock(&event->attr) ? "msec" : event->spec->unit ?: "";
}

static struct short_text with_decimals(double value, int decimals)
{
    uint64_t scale = (uint64_t)pow(10, decimals), units = (uint64_t)llround(value * (double)scale);
    struct short_text text = text_of_count(units / scale);
    size_t length = strlen(text.text);
    if (decimals)
        snprintf(text.text + length, sizeof(text.text) - length, ".%0*" PRIu64, decimals,
                 units % scale);
    return text;
}

static struct short_text text_of_value(const struct counted_event *event, double value)
{
    return attr_is_clock(&event->attr) ? with_decimals(value / 1e6, 2)
                                       : with_decimals(value, event->spec->scale == 1 ? 0 : 2);
}

enum { TIME_COLUMN, LABEL_COLUMN, VALUE_COLUMN, UNIT_COLUMN, NAME_COLUMN, COUNT_COLUMNS = 7 };

static size_t name_width(const struct counts *counts)
{
    struct column names = {.width = LEAST_NAME_WIDTH};
    vector_each(event, counts->events)
        column_widen(&names, event->spec->name);
    return names.width;
}

static void fit_columns(const struct counts *counts, struct column columns[static COUNT_COLUMNS])
{
    bool has_time = counts->end;
    const struct column least[COUNT_COLUMNS] = {{0, has_time ? 10 : 0, ALIGN_RIGHT},
                                                {has_time, 0, ALIGN_LEFT},
                                                {0, 18, ALIGN_RIGHT},
                                                {1, strlen("msec"), ALIGN_LEFT},
                                                {1, name_width(counts), ALIGN_LEFT},
                                                {1, 26, ALIGN_LEFT},
                                                {0}};
    memcpy(columns, least, sizeof(least));
    vector_each(row, &counts->parts) {
        OWNED(free) char *label = count_row_label(row);
        column_widen(&columns[LABEL_COLUMN], label);
    }
    vector_each(event, counts->events)
        column_widen(&columns[UNIT_COLUMN], unit_of(event));
}

static char *rate_text(const struct counts *counts, const struct count_row *row, size_t index)
{
    struct rate rate = count_rate(counts, row, index);
    return rate.unit ? xformat("# %8.3f %s", rate.value, rate.unit) : xstrdup("");
}

static char *scaling_text(const struct count *count)
{
    double on_cores = percent_of(count->possible, count->enabled);
    OWNED(free) char *cores = NULL;
    if (count->possible < count->enabled)
        cores = xformat("  (%.2f%% of the time on these cores)", on_cores);
    if (!count->running || count->running >= count->possible)
        return xstrdup(cores ?: "");
    return xformat("%s  (scaled from %.2f%%)", cores ?: "",
                   percent_of(count->running, count->possible));
}

static void print_count(FILE *out, const struct counts *counts, const struct count_row *row,
                        size_t index, const struct column *columns)
{
    const struct counted_event *event = &counts->events->items[index];
    const struct count *count = &row->counts.items[index];
    bool is_missing = count_problem(counts, row, index);
    OWNED(free) char *label = count_row_label(row);
    OWNED(free) char *rate = rate_text(counts, row, index);
    OWNED(free) char *scaling = scaling_text(count);
    OWNED(free)
    char *error = !is_missing && count->values.count > 1
                      ? xformat("  ( +- %5.2f%% )", spread_error_percent(&count->values))
                      : NULL;
    struct short_text value = text_of_value(event, count_value(counts, row, index));
    struct short_text time =
        counts->end ? short_format("%.3f", (double)counts->end / 1e9) : (struct short_text){""};
    OWNED(free) char *remarks = xformat("%s%s", error ?: "", scaling);
    COLUMNS_PRINT(out, columns, time.text, label,
                  is_missing ? count_missing_text(event) : value.text,
                  is_missing ? "" : unit_of(event), event->spec->name, rate, remarks);
}

void counts_print_rows(FILE *out, const struct counts *counts)
{
    struct column columns[COUNT_COLUMNS];
    fit_columns(counts, columns);
    for (size_t i = 0; i < counts->events->count; i++) {
        /* An event that cannot be counted at all needs no line for each part or interval. */
        bool is_impossible = counts->events->items[i].problem;
        if (is_impossible && counts->end)
            continue;
        vector_each(row, is_impossible ? &counts->total : counts_shown_rows(counts))
            if (row->cpu < 0 || !row->counts.items[i].is_elsewhere)
                print_count(out, counts, row, i, columns);
    }
}

static struct short_text text_of_amount(const struct counted_event *event, double value,
                                        int decimals)
{
    return attr_is_clock(&event->attr)
               ? text_of_duration(value)
               : with_decimals(value, event->spec->scale == 1 ? decimals : 2);
}

static void print_region_count(FILE *out, const struct counts *counts, const struct count_row *row,
                               size_t index, const struct column *columns)
{
    const struct counted_event *event = &counts->events->items[index];
    const struct count *count = &row->counts.items[index];
    const struct spread *values = &count->values;
    if (count_problem(counts, row, index)) {
        COLUMNS_PRINT(out, columns, event->spec->name, count_missing_text(event));
        return;
    }
    /* A rate for each second says little about a region; the ratios of hardware events do. */
    OWNED(free)
    char *rate = event->attr.type == PERF_TYPE_SOFTWARE ? NULL : rate_text(counts, row, index);
    OWNED(free) char *scaling = scaling_text(count);
    COLUMNS_PRINT(out, columns, event->spec->name,
                  text_of_amount(event, count_value(counts, row, index), 0).text,
                  text_of_amount(event, spread_mean(values), 1).text,
                  text_of_amount(event, spread_deviation(values), 1).text,
                  text_of_amount(event, values->least, 0).text,
                  text_of_amount(event, values->most, 0).text, rate, scaling);
}

void counts_print_regions(FILE *out, const struct counts *counts)
{
    const struct column columns[] = {{3, name_width(counts), ALIGN_LEFT},
                                     {1, 14, ALIGN_RIGHT},
                                     {1, 12, ALIGN_RIGHT},
                                     {1, 12, ALIGN_RIGHT},
                                     {1, 12, ALIGN_RIGHT},
                                     {1, 12, ALIGN_RIGHT},
                                     {.gap = 2},
                                     {0}};
    vector_each(row, &counts->regions) {
        if (!row->calls)
            continue;
        OWNED(free) char *name = text_printable(row->name);
        fprintf(out, "\n Region %s: %s call%s", name, text_of_count(row->calls).text,
                row->calls == 1 ? "" : "s");
        if (counts->elapsed.count > 1)
            fprintf(out, " in %" PRIu64 " runs", counts->elapsed.count);
        if (row->unfinished_calls)
            fprintf(out, ", %s never ended", text_of_count(row->unfinished_calls).text);
        fputc('\n', out);
        COLUMNS_PRINT(out, columns, "", counts->elapsed.count > 1 ? "a run" : "total", "mean",
                      "stddev", "min", "max");
        for (size_t i = 0; i < counts->events->count; i++)
            if (!counts->events->items[i].problem)
                print_region_count(out, counts, row, i, columns);
    }
}

static void print_time(FILE *out, const struct spread *time, const char *what)
{
    if (time->count == 1)
        fprintf(out, "%18.6f seconds %s\n", time->sum / 1e9, what);
    else if (time->count)
        fprintf(out, "%18.6f seconds %-12s  ( +- %5.2f%% )\n", spread_mean(time) / 1e9, what,
                spread_error_percent(time));
}

const char *counts_missed_cause(const struct counts *counts)
{
    double missed = counts_missed_time(counts);
    if (!missed)
        return NULL;
    if (counts_miss_switches(counts))
        return "around each context switch, the kernel charges a thread for time in which its "
               "counters are stopped";
    /* A process exits in the kernel, so that cannot explain more than the system time. */
    if (counts->system.count && missed > 1.1 * spread_mean(&counts->system))
        return "the kernel takes the counters from a process that runs a setuid, setgid or "
               "unreadable program, or one with file capabilities; as root, -a or -G counts it";
    return "the kernel takes the counters from a process before its exit is complete, and when it "
           "runs a setuid, setgid or unreadable program, or one with file capabilities; as root, "
           "-a or -G counts both";
}

static void add_missed_time(const struct counts *counts, string_vector *lines)
{
    double missed = counts_missed_time(counts), used = missed + spread_mean(&counts->followed);
    if (missed)
        vector_push(lines, xformat("the counts leave out %s (%.0f%%) of the %s of CPU time that "
                                   "the program used: %s",
                                   text_of_duration(missed).text, 100 * missed / used,
                                   text_of_duration(used).text, counts_missed_cause(counts)));
}

static void add_failed_runs(const struct counts *counts, string_vector *lines)
{
    uint64_t runs = counts->elapsed.count + counts_runs_left_out(counts);
    vector_each(ended, &counts->left_out)
        vector_push(lines, ended->status == RUN_INTERRUPTED
                               ? xstrdup("left out the last run, which was interrupted")
                               : xformat("left out %" PRIu64 " of %" PRIu64
                                         " runs, which failed with status %d",
                                         ended->count, runs, ended->status));
    if (runs > 1 && counts->status > 0)
        vector_push(lines, xformat("no run succeeded; the counts are of those that failed with "
                                   "status %d",
                                   counts->status));
}

void counts_problems(const struct counts *counts, string_vector *lines)
{
    OWNED(vector) VECTOR(const char *) reasons = {0};
    OWNED(strings) string_vector names = {0};
    for (size_t i = 0; i < counts->events->count; i++) {
        const char *reason = count_problem(counts, counts->total.items, i);
        size_t at = 0;
        if (!reason)
            continue;
        while (at < reasons.count && !text_equal(reasons.items[at], reason))
            at++;
        *vector_at(&reasons, at) = reason;
        char **list = vector_at(&names, at);
        replace_string(list, xformat("%s%s%s", *list ?: "", *list ? ", " : "",
                                     counts->events->items[i].spec->name));
    }
    for (size_t i = 0; i < reasons.count; i++)
        vector_push(lines, xformat("no count of %s: %s", names.items[i], reasons.items[i]));
    add_failed_runs(counts, lines);
    add_missed_time(counts, lines);
}

void counts_print(FILE *out, const struct counts *counts, const char *subject)
{
    OWNED(free) char *printable = text_printable(subject);
    fprintf(out, "\n Counts for %s", printable);
    if (counts->elapsed.count > 1)
        fprintf(out, " (the mean of %" PRIu64 " runs)", counts->elapsed.count);
    uint64_t left_out = counts_runs_left_out(counts);
    if (left_out)
        fprintf(out, ", without %" PRIu64 " run%s that ended otherwise", left_out,
                left_out == 1 ? "" : "s");
    fputs(":\n\n", out);
    counts_print_rows(out, counts);
    counts_print_regions(out, counts);
    fputc('\n', out);
    print_time(out, &counts->elapsed, "time elapsed");
    if (counts->measured.sum < counts->elapsed.sum)
        print_time(out, &counts->measured, "measured");
    print_time(out, &counts->user, "user");
    print_time(out, &counts->system, "sys");
    if (counts_missed_time(counts))
        fprintf(out, "%18.6f seconds of user and sys are not in the counts\n",
                counts_missed_time(counts) / 1e9);
    fputc('\n', out);
}
