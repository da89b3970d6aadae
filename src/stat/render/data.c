/* Counts for other programs to read. */
#include "stat/render/rates.h"
#include "stat/render/render.h"

/* Unlike perf, quotes a field that holds the separator, as event terms and thread names can. */
static void print_field(FILE *out, const char *text, const char *separator)
{
    OWNED(free) char *printable = text_printable(text);
    bool is_quoted = strstr(printable, separator) || strchr(printable, '"');
    fputs(is_quoted ? "\"" : "", out);
    for (const char *at = printable; *at; at++)
        fprintf(out, "%s%c", *at == '"' ? "\"" : "", *at);
    fprintf(out, "%s%s", is_quoted ? "\"" : "", separator);
}

static void print_count(FILE *out, const struct counts *counts, const struct count_row *row,
                        size_t index, const char *separator)
{
    const struct counted_event *event = &counts->events->items[index];
    const struct count *count = &row->counts.items[index];
    bool is_clock = attr_is_clock(&event->attr);
    uint64_t runs = counts->elapsed.count;
    OWNED(free) char *label = row->calls ? NULL : count_row_label(row);
    if (counts->end)
        fprintf(out, "%16.9f%s", (double)counts->end / 1e9, separator);
    if (label)
        print_field(out, label, separator);
    if (count_problem(counts, row, index))
        fprintf(out, "%s%s", count_missing_text(event), separator);
    else
        fprintf(out, "%.*f%s", is_clock || event->spec->scale != 1 ? 2 : 0,
                count_value(counts, row, index) / (is_clock ? 1e6 : 1), separator);
    print_field(out, is_clock ? "msec" : event->spec->unit ?: "", separator);
    OWNED(free) char *name = row->calls ? xformat("%s@%s", event->spec->name, row->name) : NULL;
    print_field(out, name ?: event->spec->name, separator);
    if (runs > 1)
        fprintf(out, "%.2f%%%s", spread_error_percent(&count->values), separator);
    fprintf(out, "%" PRIu64 "%s%.2f%s", count->running / MAX(runs, 1), separator,
            count_running_percent(count), separator);
    struct rate rate = row->calls ? (struct rate){(double)row->calls / (double)runs, "calls"}
                                  : count_rate(counts, row, index);
    if (rate.unit)
        fprintf(out, "%.3f", rate.value);
    fprintf(out, "%s%s\n", separator, rate.unit ?: "");
}

void counts_print_separated(FILE *out, const struct counts *counts, const char *separator)
{
    for (size_t i = 0; i < counts->events->count; i++)
        vector_each(row, counts_shown_rows(counts))
            if (row->cpu < 0 || !row->counts.items[i].is_elsewhere)
                print_count(out, counts, row, i, separator);
}

void counts_print_separated_regions(FILE *out, const struct counts *counts, const char *separator)
{
    vector_each(row, &counts->regions)
        for (size_t i = 0; row->calls && i < counts->events->count; i++)
            print_count(out, counts, row, i, separator);
}

/* Whole numbers stay integers. */
static json_t *json_amount(double value)
{
    return fabs(value) < 0x1p63 && value == floor(value) ? json_integer((json_int_t)value)
                                                         : json_real(value);
}

static void put_spread(json_t *object, const struct spread *spread)
{
    json_put(object, "mean", json_amount(spread_mean(spread)));
    json_put(object, "stddev", json_amount(spread_deviation(spread)));
    json_put(object, "min", json_amount(spread->least));
    json_put(object, "max", json_amount(spread->most));
}

static json_t *count_json(const struct counts *counts, const struct count_row *row, size_t index)
{
    const struct event_spec *spec = counts->events->items[index].spec;
    const struct count *count = &row->counts.items[index];
    const char *problem = count_problem(counts, row, index);
    double value = count_value(counts, row, index);
    json_t *object = json_object();
    json_put(object, "name", json_text(spec->name));
    json_put(object, "value",
             problem ? json_null() : json_amount(spec->scale == 1 ? round(value) : value));
    json_put(object, "unit", json_text(spec->unit ?: ""));
    if (problem) {
        json_put(object, "reason", json_text(problem));
        return object;
    }
    json_put(object, "running_percent", json_real(count_running_percent(count)));
    if (spec->core_pmu && count->enabled)
        json_put(object, "on_cores_percent",
                 json_real(percent_of(count->possible, count->enabled)));
    if (row->calls || counts->elapsed.count > 1)
        put_spread(object, &count->values);
    struct rate rate = count_rate(counts, row, index);
    if (rate.unit)
        json_put(object, "rate", json_pack("{sfss}", "value", rate.value, "unit", rate.unit));
    return object;
}

static json_t *row_json(const struct counts *counts, const struct count_row *row)
{
    json_t *object = json_object(), *events = json_array();
    if (row->name)
        json_put(object, "name", json_text(row->name));
    if (row->tid >= 0 || row->cpu >= 0)
        json_put(object, row->cpu >= 0 ? "cpu" : "tid", json_integer(MAX(row->tid, row->cpu)));
    if (row->calls) {
        json_put(object, "calls", json_count(row->calls));
        json_put(object, "unfinished_calls", json_count(row->unfinished_calls));
    }
    for (size_t i = 0; i < counts->events->count; i++)
        json_array_append_new(events, count_json(counts, row, i));
    json_put(object, "events", events);
    return object;
}

static void put_time(json_t *document, const char *key, const struct spread *time)
{
    if (time->count)
        json_put(document, key, json_amount(round(spread_mean(time))));
}

json_t *counts_json(const struct counts *counts)
{
    json_t *document = row_json(counts, counts->total.items);
    if (counts->end)
        json_put(document, "end_ns", json_count(counts->end));
    else
        json_put(document, "runs", json_count(counts->elapsed.count));
    put_time(document, "elapsed_ns", &counts->elapsed);
    if (counts->elapsed.count > 1)
        json_put(document, "elapsed_stddev_ns",
                 json_amount(round(spread_deviation(&counts->elapsed))));
    put_time(document, "measured_ns", &counts->measured);
    put_time(document, "user_ns", &counts->user);
    put_time(document, "system_ns", &counts->system);
    if (counts_missed_time(counts)) {
        json_put(document, "uncounted_cpu_ns", json_amount(round(counts_missed_time(counts))));
        json_put(document, "uncounted_cpu_reason", json_text(counts_missed_cause(counts)));
    }
    if (counts->inexact_region_calls)
        json_put(document, "inexact_region_calls", json_count(counts->inexact_region_calls));
    if (counts->parts.count) {
        json_t *parts = json_array();
        vector_each(row, &counts->parts)
            json_array_append_new(parts, row_json(counts, row));
        json_put(document, counts->parts.items->cpu >= 0 ? "cpus" : "threads", parts);
    }
    if (!counts->end) {
        json_t *regions = json_array();
        vector_each(row, &counts->regions)
            if (row->calls)
                json_array_append_new(regions, row_json(counts, row));
        json_put(document, "regions", regions);
        json_put(document, "runs_left_out", json_count(counts_runs_left_out(counts)));
        json_put(document, "exit_status",
                 counts->status == RUN_INTERRUPTED ? json_null() : json_integer(counts->status));
    }
    return document;
}
