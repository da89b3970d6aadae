#include "profile/input/filter.h"

#include "os/clock.h"
#include "profile/input/spellings.h"

#include <math.h>

enum { WHOLE_SHARE = 1000000, REJECTED = 1, ACCEPTED = 2 };

/* Exactly: a double cannot hold nanoseconds since boot. */
static bool parse_seconds(char *text, uint64_t *time)
{
    char *whole = strsep(&text, ".");
    OWNED(free) char *fraction = xformat("%s000000000", text ?: "");
    fraction[9] = '\0';
    uint64_t seconds, nanoseconds;
    if (!text_to_u64(whole, &seconds) || !text_to_u64(fraction, &nanoseconds) ||
        seconds >= UINT64_MAX / NS_PER_S)
        return false;
    *time = seconds * NS_PER_S + nanoseconds;
    return true;
}

static bool parse_percent(char *text, uint64_t *share)
{
    double percent;
    if (!text_ends(text, "%"))
        return false;
    text[strlen(text) - 1] = '\0';
    if (!text_to_double(text, &percent) || percent < 0 || percent > 100)
        return false;
    *share = (uint64_t)lround(percent * WHOLE_SHARE / 100);
    return true;
}

static bool parse_share_range(char *text, struct range *range)
{
    bool is_slice = !strchr(text, '-');
    char *first = strsep(&text, "/-");
    uint64_t number = 1;
    if (!parse_percent(first, &range->first))
        return false;
    if (!is_slice)
        return parse_percent(text, &range->last);
    if (text && (!text_to_u64(text, &number) || !number || number > WHOLE_SHARE))
        return false;
    *range = (struct range){range->first * (number - 1), range->first * number};
    return range->last <= WHOLE_SHARE;
}

static bool parse_time_range(char *text, struct range *range)
{
    char *first = strsep(&text, ",");
    *range = (struct range){0, UINT64_MAX};
    return text && (!*first || parse_seconds(first, &range->first)) &&
           (!*text || parse_seconds(text, &range->last));
}

struct error *filter_parse_times(struct filter *filter, const char *text)
{
    bool in_shares = strchr(text, '%');
    OWNED(strings) string_vector parts = {0};
    text_split(text, in_shares ? ", " : " ", &parts);
    vector_each(part, &parts) {
        struct range range;
        if (!(in_shares ? parse_share_range(*part, &range) : parse_time_range(*part, &range)) ||
            range.last < range.first)
            return error_new(ERROR_USAGE,
                             "'%s' is not a time range such as 12.5,13 or 10%%/2 or 0%%-25%%",
                             text);
        vector_push(in_shares ? &filter->time_shares : &filter->times, range);
    }
    return NULL;
}

bool filter_is_set(const struct filter *filter)
{
    return filter->time_kind || filter->regions.count || filter->comms.count ||
           filter->objects.count || filter->symbols.count || filter->pids.count ||
           filter->tids.count || filter->cpus.count || filter->times.count ||
           filter->time_shares.count;
}

static void forget_verdicts(struct filter *filter)
{
    vector_each(verdicts, &filter->symbol_verdicts)
        map_cleanup(verdicts);
    vector_free(&filter->symbol_verdicts);
}

DEFINE_ORDER(by_first, struct range, first)

static void join_overlapping(ranges *list)
{
    vector_sort(list, by_first);
    size_t kept = 0;
    vector_each(range, list) {
        if (kept && range->first <= list->items[kept - 1].last)
            list->items[kept - 1].last = MAX(list->items[kept - 1].last, range->last);
        else
            list->items[kept++] = *range;
    }
    list->count = kept;
}

static struct error *prepare_times(struct filter *filter, struct range span)
{
    if (filter->time_shares.count && !span.last)
        return error_new(ERROR_UNSUPPORTED, "--time: this recording does not state its length; "
                                            "give seconds, as `sonde script` prints them");
    filter->windows.count = 0;
    if (filter->time_shares.count)
        filter->times.count = 0;
    vector_append(&filter->windows, filter->times.items, filter->times.count);
    __uint128_t length = span.last - span.first;
    vector_each(share, &filter->time_shares) {
        struct range window = {span.first + (uint64_t)(length * share->first / WHOLE_SHARE),
                               span.first + (uint64_t)(length * share->last / WHOLE_SHARE)};
        vector_push(&filter->windows, window);
        vector_push(&filter->times, {window.first, window.last - (share->last < WHOLE_SHARE)});
    }
    join_overlapping(&filter->windows);
    return NULL;
}

struct error *filter_prepare(struct filter *filter, const struct header *header, struct range span)
{
    forget_verdicts(filter);
    if (filter->cpus.count && !header->events.items[0]->has_cpus)
        return error_new(
            ERROR_UNSUPPORTED,
            "--cpu: this recording has no CPU numbers; perf records them with --sample-cpu");
    if (filter->time_kind >= TIME_OFF_CPU && !header_has_waits(header))
        return error_new(ERROR_UNSUPPORTED,
                         "this recording has no time off the CPU; record with --off-cpu");
    return prepare_times(filter, span);
}

void filter_cleanup(struct filter *filter)
{
    strings_cleanup(&filter->comms);
    strings_cleanup(&filter->objects);
    strings_cleanup(&filter->symbols);
    strings_cleanup(&filter->regions);
    vector_free(&filter->pids);
    vector_free(&filter->tids);
    vector_free(&filter->cpus);
    vector_free(&filter->times);
    vector_free(&filter->time_shares);
    vector_free(&filter->windows);
    forget_verdicts(filter);
}

static bool passes_names(const string_vector *names, const char *name)
{
    vector_each(wanted, names)
        if (text_equal(*wanted, name))
            return true;
    return !names->count;
}

/* "libz.so.1", as its unnamed functions are shown, also chooses libz.so.1.2.13. */
static bool is_short_name(const string_vector *names, const char *name)
{
    vector_each(wanted, names)
        if (strstr(*wanted, ".so") && text_starts(name, *wanted) && name[strlen(*wanted)] == '.')
            return true;
    return false;
}

static bool passes_ranges(const ranges *list, uint64_t value)
{
    return !list->count || ranges_contain(list, value);
}

static bool passes_symbols(struct filter *filter, struct location own)
{
    if (!filter->symbols.count)
        return true;
    uint32_t *verdict = map_slot(vector_at(&filter->symbol_verdicts, own.module->id), own.offset);
    if (!*verdict) {
        struct symbol symbol = location_symbol(own);
        OWNED(strings) string_vector names = {0};
        symbol_spellings(&symbol, &names);
        *verdict = REJECTED;
        vector_each(name, &names)
            *verdict = passes_names(&filter->symbols, *name) ? ACCEPTED : *verdict;
    }
    return *verdict == ACCEPTED;
}

static bool passes_regions(const struct filter *filter, const struct marks *marks, uint32_t region)
{
    for (; region && filter->regions.count; region = marks->regions.items[region].outer)
        if (passes_names(&filter->regions, marks->regions.items[region].name) ||
            passes_names(&filter->regions, marks->regions.items[region].path))
            return true;
    return !filter->regions.count;
}

static bool passes_time_kind(enum time_kind kind, const struct event *event)
{
    bool is_running = !event_is_wait(event);
    if (kind == TIME_WALL)
        return event_is_time(event);
    return kind == TIME_BY_EVENT || is_running == (kind == TIME_ON_CPU);
}

uint64_t filter_earliest_time(const struct filter *filter)
{
    uint64_t earliest = filter->times.count ? UINT64_MAX : 0;
    vector_each(range, &filter->times)
        earliest = MIN(earliest, range->first);
    return earliest;
}

bool filter_has_in_scope(const struct filter *filter, const struct sample *sample,
                         const struct marks *marks)
{
    return passes_time_kind(filter->time_kind, sample->event) &&
           passes_ranges(&filter->cpus, (uint64_t)sample->cpu) &&
           (filter_clips(filter, sample) || passes_ranges(&filter->times, sample->time)) &&
           passes_regions(filter, marks, sample->region);
}

bool filter_accepts_code(struct filter *filter, struct location location)
{
    return (passes_names(&filter->objects, location.module->name) ||
            passes_names(&filter->objects, location.module->path) ||
            is_short_name(&filter->objects, location.module->name)) &&
           passes_symbols(filter, location);
}

bool filter_accepts(struct filter *filter, const struct sample *sample, struct location own)
{
    return passes_ranges(&filter->pids, (uint64_t)sample->pid) &&
           passes_ranges(&filter->tids, (uint64_t)sample->tid) &&
           passes_names(&filter->comms, sample->comm) && filter_accepts_code(filter, own);
}
