#include "profile/model/core_kinds.h"

/* "cpu_core/cycles:u/" and "cpu_core/cycles/u" both have the parts "cpu_core", "cycles" and "u". */
struct event_name {
    char *core; /* empty if the name has no core's PMU */
    char *base, *modifiers;
};

static void event_name_cleanup(struct event_name *name)
{
    free(name->core);
    free(name->base);
    free(name->modifiers);
}

bool names_core_kind(const char *name)
{
    /* The kernel's names for the PMUs of Intel's, Arm's and Apple's cores start with these. */
    static const char *const starts[] = {"cpu_core", "cpu_atom", "cpu_lowpower", "armv7_",
                                         "armv8_",   "armv9_",   "apple_"};
    for (size_t i = 0; name && i < ARRAY_SIZE(starts); i++)
        if (text_starts(name, starts[i]))
            return true;
    return false;
}

/* The upper half of a generic event's config may name a core's PMU. */
static uint32_t core_type_of(const struct perf_event_attr *attr)
{
    bool is_generic = attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
    return is_generic ? (uint32_t)(attr->config >> 32) : 0;
}

static struct event_name split_name(const char *text, bool is_of_core)
{
    const char *slash = is_of_core ? strchr(text, '/') : NULL, *base = slash ? slash + 1 : text;
    size_t length = strcspn(base, slash ? ":/" : ":");
    const char *modifiers = base + length + strspn(base + length, ":/");
    return (struct event_name){xstrndup(text, slash ? (size_t)(slash - text) : 0),
                               xstrndup(base, length),
                               xstrndup(modifiers, strcspn(modifiers, "/"))};
}

static struct event_name name_of(const struct event *event)
{
    return split_name(event->name, names_core_kind(event->name) || core_type_of(&event->attr));
}

/* "cpu-cycles" is "cycles", and so is Arm's "cpu_cycles". */
static bool is_same_base(const char *a, const char *b)
{
    struct perf_event_attr first = {0}, second = {0};
    return text_equal(a, b) ||
           (succeeded(attr_parse(text_equal(a, "cpu_cycles") ? "cycles" : a, &first)) &&
            succeeded(attr_parse(text_equal(b, "cpu_cycles") ? "cycles" : b, &second)) &&
            first.type == second.type && first.config == second.config);
}

bool event_is_named(const struct event *event, const char *name)
{
    if (text_equal(event->name, name) ||
        (text_starts(event->name, name) && event->name[strlen(name)] == ':'))
        return true;
    if (event->attr.type == PERF_TYPE_TRACEPOINT)
        return false;
    OWNED(event_name) struct event_name own = name_of(event);
    OWNED(event_name) struct event_name wanted = split_name(name, names_core_kind(name));
    return (*own.core && text_equal(own.core, name)) ||
           ((!*wanted.core || text_equal(own.core, wanted.core)) &&
            is_same_base(own.base, wanted.base) &&
            strspn(wanted.modifiers, own.modifiers) == strlen(wanted.modifiers));
}

bool events_are_alike(const struct event *a, const struct event *b)
{
    if (a->attr.type == PERF_TYPE_TRACEPOINT || b->attr.type == PERF_TYPE_TRACEPOINT)
        return text_equal(a->name, b->name);
    OWNED(event_name) struct event_name first = name_of(a), second = name_of(b);
    return is_same_base(first.base, second.base) &&
           (!*first.core || !*second.core || text_equal(first.core, second.core));
}

static bool is_of_a_core(const struct event *event)
{
    return names_core_kind(event->name) || core_type_of(&event->attr);
}

static bool is_same_core(const struct event *a, const struct event *b)
{
    OWNED(event_name) struct event_name first = name_of(a), second = name_of(b);
    return text_equal(first.core, second.core) && core_type_of(&a->attr) == core_type_of(&b->attr);
}

/* Precision is left out: each kind of core falls back to what it has. */
static bool count_the_same(const struct event *a, const struct event *b)
{
    OWNED(event_name) struct event_name first = name_of(a), second = name_of(b);
    return is_same_base(first.base, second.base) && a->attr.exclude_user == b->attr.exclude_user &&
           a->excludes_kernel == b->excludes_kernel;
}

/* Whether an event belongs to the set that `first` leads. `leaders` has those of earlier events. */
static bool joins(const struct profile *profile, const uint32_t *leaders, uint32_t first,
                  uint32_t index)
{
    const struct profile_event *events = profile->events.items;
    if (leaders[first] != first || !is_of_a_core(events[first].event) ||
        !count_the_same(events[first].event, events[index].event))
        return false;
    for (uint32_t member = first; member < index; member++)
        if (leaders[member] == first && is_same_core(events[member].event, events[index].event))
            return false;
    return true;
}

static void add_kind(struct profile *profile, struct profile_event *sum,
                     const struct profile_event *more)
{
    if (!sum->core_kinds) {
        OWNED(event_name) struct event_name name = name_of(sum->event);
        struct event joined = *sum->event;
        joined.attr.config ^= (uint64_t)core_type_of(&joined.attr) << 32;
        joined.name = arena_format(&profile->joined_events, "%s%s%s", name.base,
                                   *name.modifiers ? ":" : "", name.modifiers);
        sum->event = arena_copy(&profile->joined_events, &joined, sizeof(joined));
        sum->core_kinds = 1;
    }
    sum->core_kinds++;
    profile_event_add(sum, more);
}

void profile_join_core_kinds(struct profile *profile)
{
    uint32_t count = (uint32_t)profile->events.count, kept = 0;
    struct profile_event *events = profile->events.items;
    OWNED(free) uint32_t *leaders = xcalloc(count + 1, sizeof(*leaders));
    OWNED(free) uint32_t *places = xcalloc(count + 1, sizeof(*places));
    for (uint32_t index = 0; index < count; index++) {
        uint32_t first = is_of_a_core(events[index].event) ? 0 : index;
        while (first < index && !joins(profile, leaders, first, index))
            first++;
        leaders[index] = first;
    }
    for (uint32_t index = 0; index < count; index++) {
        places[index] = leaders[index] == index ? kept++ : places[leaders[index]];
        if (leaders[index] == index)
            events[places[index]] = events[index];
        else
            add_kind(profile, &events[places[index]], &events[index]);
    }
    profile->events.count = kept;
    vector_each(event, &profile->labels.events)
        *event = places[*event];
}
