#include "base/format/columns.h"
#include "cli/command.h"
#include "record/events/event_names.h"
#include "record/events/pmu.h"
#include "record/events/tracefs.h"
#include "stat/counted_events.h"

#include <fnmatch.h>

enum { OPTION_ALL = 256 };
enum event_kind { HARDWARE, SOFTWARE, CACHE, PMU, MODEL, TRACEPOINT, KINDS };

static const struct {
    const char *name, *alias;
} kinds[KINDS] = {{"hardware", "hw"}, {"software", "sw"}, {"cache", "hwcache"},
                  {"pmu", "pmu"},     {"model", "pfm"},   {"tracepoint", "tracepoint"}};

struct listing {
    unsigned wanted_kinds;
    string_vector globs;
    bool shows_all, is_json;
    json_t *events;
    size_t shown, hidden;
};

static const struct argp_option option_list[] = {
    {"all", OPTION_ALL, NULL, 0, "Also show events that cannot be counted here, and why", 0},
    {"json", 'j', NULL, 0, "Print one JSON document", 0},
    {0},
};

static void add_wish(struct listing *listing, const char *word)
{
    for (unsigned kind = 0; kind < KINDS; kind++)
        if (text_equal(word, kinds[kind].name) || text_equal(word, kinds[kind].alias)) {
            listing->wanted_kinds |= 1U << kind;
            return;
        }
    vector_push(&listing->globs, strpbrk(word, "*?[") ? xstrdup(word) : xformat("*%s*", word));
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct listing *listing = state->input;
    if (key == OPTION_ALL)
        listing->shows_all = true;
    else if (key == 'j')
        listing->is_json = true;
    else if (key == ARGP_KEY_ARG)
        add_wish(listing, argument);
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static bool wants_kind(const struct listing *listing, enum event_kind kind)
{
    return !listing->wanted_kinds || (listing->wanted_kinds >> kind & 1);
}

static bool wants_name(const struct listing *listing, const char *name)
{
    vector_each(glob, &listing->globs)
        if (fnmatch(*glob, name, FNM_CASEFOLD) == 0)
            return true;
    return !listing->globs.count;
}

/* NULL if this user can count it, on either kind of core. */
static char *find_problem(const char *name)
{
    OWNED(event_specs) event_specs specs = {0};
    OWNED(error_free) struct error *error = event_specs_parse(&specs, name);
    if (error)
        return TAKE(error->message);
    OWNED(counted_events) counted_events events = {0};
    counted_events_choose(&events, &specs, 0, -1);
    vector_each(event, &events)
        if (!event->problem)
            return NULL;
    return TAKE(events.items->problem);
}

static void show(struct listing *listing, enum event_kind kind, const char *name,
                 const char *description)
{
    if (!wants_kind(listing, kind) || !wants_name(listing, name))
        return;
    /* The generic names exist everywhere; the others come from this machine's own tables. */
    OWNED(free) char *problem = kind <= CACHE ? find_problem(name) : NULL;
    if (problem && !listing->shows_all) {
        listing->hidden++;
        return;
    }
    listing->shown++;
    if (listing->is_json) {
        json_array_append_new(listing->events,
                              json_pack("{sosssoso}", "name", json_text(name), "kind",
                                        kinds[kind].name, "description", json_text(description),
                                        "reason", json_text(problem)));
        return;
    }
    static const struct column columns[] = {{0, 44, ALIGN_LEFT}, {1, 11, ALIGN_LEFT}, {0}};
    OWNED(free) char *remark = problem ? xformat("unavailable: %s", problem) : NULL;
    COLUMNS_PRINT(stdout, columns, name, kinds[kind].name, remark ?: description);
}

static void show_generic(struct listing *listing, enum event_kind kind, uint32_t type,
                         uint64_t count)
{
    for (uint64_t config = 0; config < count; config++) {
        OWNED(free)
        char *name = attr_name(&(struct perf_event_attr){.type = type, .config = config});
        show(listing, kind, name, NULL);
    }
}

static void show_names(struct listing *listing, enum event_kind kind, const string_vector *names)
{
    vector_each(name, names)
        show(listing, kind, *name, NULL);
}

static void show_pmu_events(struct listing *listing, const char *pmu)
{
    OWNED(strings) string_vector events = {0};
    pmu_event_names(pmu, &events);
    vector_each(event, &events) {
        OWNED(free) char *name = xformat("%s/%s/", pmu, *event);
        OWNED(free) char *terms = pmu_event_terms(pmu, *event);
        show(listing, PMU, name, terms);
    }
}

static void show_model_event(void *listing, const char *name, const char *description)
{
    show(listing, MODEL, name, description);
}

static void show_model_events(struct listing *listing)
{
    OWNED(error_free) struct error *missing = why_model_events_are_missing();
    if (missing)
        say("%s", missing->message);
    model_events_each(show_model_event, listing);
}

static void show_everything(struct listing *listing)
{
    OWNED(strings) string_vector caches = {0}, pmus = {0}, tracepoints = {0};
    show_generic(listing, HARDWARE, PERF_TYPE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES + 1);
    show_generic(listing, SOFTWARE, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
    cache_event_names(&caches);
    show_names(listing, CACHE, &caches);
    pmu_names(&pmus);
    vector_each(pmu, &pmus)
        show_pmu_events(listing, *pmu);
    if (wants_kind(listing, MODEL))
        show_model_events(listing);
    OWNED(error_free)
    struct error *error =
        wants_kind(listing, TRACEPOINT) ? tracefs_match("*", "*", &tracepoints) : NULL;
    show_names(listing, TRACEPOINT, &tracepoints);
    if (error)
        say("%s", error->message);
}

static int run(int argc, char **argv)
{
    static const struct argp parser = {
        option_list,
        parse_option,
        "[KIND | TEXT | GLOB]...",
        .doc = "Show the events that -e takes on this machine. The kinds are hardware, software, "
               "cache, pmu, model (this CPU's own, from libpfm4) and tracepoint.\v"
               "-e also takes rNNNN, PMU/TERM=VALUE,../, mem:ADDRESS, kprobe:FUNCTION and "
               "uprobe:FILE:FUNCTION.\n\nExamples:\n"
               "  sonde list software\n"
               "  sonde list 'sched:*'\n"
               "  sonde list --all miss",
    };
    struct listing listing = {0};
    parse_arguments(&parser, argc, argv, &listing);
    listing.events = json_array();
    show_everything(&listing);
    if (listing.is_json)
        print_json(json_pack("{sO}", "events", listing.events));
    if (listing.hidden)
        say("%zu events cannot be counted here; --all shows them, and why", listing.hidden);
    else if (!listing.shown)
        say("no event matches");
    json_decref(listing.events);
    strings_cleanup(&listing.globs);
    return finish(NULL);
}

COMMAND(16, "list", "Show the events that can be counted and sampled", run);
