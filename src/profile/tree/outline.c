#include "profile/tree/outline.h"

#include "base/text.h"
#include "profile/input/waiter.h"
#include "profile/model/apportion.h"
#include "profile/model/matching.h"

struct site_run {
    uint32_t first, count; /* in `frame_sites`, outermost first */
};

/* Adds one profile to an outline. */
struct outline_builder {
    struct outline *outline;
    const struct functions *functions;
    struct outline_options options;
    uint32_t event, side;
    const struct intern_table *other_objects; /* of the profile that this one is compared with */
    const struct matcher *matcher;
    VECTOR(struct site_run) runs; /* by frame id */
    u32_vector frame_sites, outlined_functions;
    struct projection projection;
    struct map thread_numbers;
    struct map texts_by_address;
    source_frames source;
};

static uint32_t text_id(struct outline *outline, const char *text)
{
    OWNED(free) char *printable = text_printable(text ?: "");
    return intern_string(&outline->texts, printable);
}

/* For the strings of debug data, which many frames share. */
static uint32_t lasting_text_id(struct outline_builder *builder, const char *text)
{
    uint32_t *id = map_slot(&builder->texts_by_address, (uintptr_t)text);
    return *id = *id ?: text_id(builder->outline, text);
}

static uint32_t function_id(struct outline *outline, struct outline_function function)
{
    return intern(&outline->functions, &function, sizeof(function));
}

static uint32_t site_id(struct outline *outline, struct outline_site site)
{
    return intern(&outline->sites, &site, sizeof(site));
}

static uint32_t wait_site(struct outline *outline, enum thread_state state)
{
    bool is_blocked = state == STATE_BLOCKED;
    struct outline_function function = {text_id(outline, is_blocked ? "[blocked]" : "[preempted]"),
                                        NO_TEXT, KIND_OFF_CPU, .waits_for_its_caller = is_blocked};
    return site_id(outline, (struct outline_site){function_id(outline, function), NO_TEXT, 0});
}

static enum function_kind kind_of(const struct function *function)
{
    return !function->module                    ? KIND_GROUP
           : module_in_kernel(function->module) ? KIND_KERNEL
           : !function->symbol.is_named         ? KIND_UNNAMED
           : module_is_jit(function->module)    ? KIND_JIT
                                                : KIND_USER;
}

/* An object that one side lacks may have been renamed: its functions match by name alone. */
static const char *compared_object(const struct function *function,
                                   const struct intern_table *other_objects)
{
    const char *object = function_object(function);
    return !function->symbol.is_named || intern_find(other_objects, object, strlen(object)) ? object
                                                                                            : "";
}

static struct outline_function compared_function(struct outline_builder *builder,
                                                 const struct function *function)
{
    const char *object = compared_object(function, builder->other_objects);
    OWNED(free)
    char *name = function->symbol.is_named
                     ? matcher_name(builder->matcher, object, &function->symbol, CLONES_AS_ORIGINAL)
                     : xstrdup("[unnamed]");
    return (struct outline_function){
        text_id(builder->outline, name), text_id(builder->outline, object), kind_of(function),
        .waits_for_its_caller = waits_for_its_caller(function->module, &function->symbol)};
}

static uint32_t outlined_function(struct outline_builder *builder, uint32_t id)
{
    const struct function *function = &builder->functions->all.items[id];
    uint32_t *known = vector_at(&builder->outlined_functions, id);
    if (!*known && builder->matcher)
        *known = function_id(builder->outline, compared_function(builder, function));
    if (*known)
        return *known;
    const char *name = builder->options.hides_objects ? function->name_alone : function->name;
    return *known = function_id(
               builder->outline,
               (struct outline_function){text_id(builder->outline, name),
                                         lasting_text_id(builder, function_object(function)),
                                         kind_of(function), .is_inlined = function->is_inlined});
}

static struct site_run frame_run(struct outline_builder *builder, uint32_t frame)
{
    struct site_run *run = vector_at(&builder->runs, frame);
    if (run->count)
        return *run;
    const struct functions *functions = builder->functions;
    const struct frame_functions *named = &functions->frames.items[frame];
    struct location location = functions->profile->frames.items[frame];
    source_frames *source = &builder->source;
    source->count = 0;
    /* The lines of folded functions are those of any one of them. */
    if (builder->options.lines && location.module &&
        !frame_function(functions, frame)->symbol.is_ambiguous)
        location_frames(location, source);
    run->first = (uint32_t)builder->frame_sites.count;
    run->count = 1 + (builder->options.inlines ? named->inlined_count : 0);
    for (uint32_t depth = 0; depth < run->count; depth++) {
        uint32_t function = function_at_depth(functions, frame, depth);
        struct outline_site site = {outlined_function(builder, function), NO_TEXT, 0};
        if (depth < source->count && source->items[source->count - 1 - depth].file) {
            site.file = lasting_text_id(builder, source->items[source->count - 1 - depth].file);
            site.line = source->items[source->count - 1 - depth].line;
            *vector_at(&builder->outline->built_from, site.file) = location.module;
        }
        vector_push(&builder->frame_sites, site_id(builder->outline, site));
    }
    return *run;
}

static uint32_t extend_by_frame(void *context, uint32_t stack, uint32_t frame)
{
    struct outline_builder *builder = context;
    struct site_run run = frame_run(builder, frame);
    for (uint32_t i = 0; i < run.count; i++)
        stack = tree_extend(&builder->outline->stacks, stack,
                            builder->frame_sites.items[run.first + i]);
    return stack;
}

static uint32_t thread_index(struct outline_builder *builder, uint32_t labels)
{
    const struct label_sets *sets = &builder->functions->profile->labels;
    struct outline *outline = builder->outline;
    uint32_t tid = label_value(sets, labels, LABEL_TID);
    uint32_t *number =
        map_slot(&builder->thread_numbers, pair_key(label_value(sets, labels, LABEL_FILE), tid));
    if (!*number) {
        vector_push(&outline->threads, {(int32_t)label_value(sets, labels, LABEL_PID), (int32_t)tid,
                                        0, builder->side});
        *number = (uint32_t)outline->threads.count;
    }
    /* A thread goes by its last name. */
    outline->threads.items[*number - 1].name =
        lasting_text_id(builder, label_text(sets, labels, LABEL_COMM));
    return *number - 1;
}

static void add_bucket(struct outline_builder *builder, const struct bucket *bucket)
{
    const struct profile *profile = builder->functions->profile;
    enum thread_state state = bucket_state(profile, bucket);
    struct outline *outline = builder->outline;
    uint32_t root = 0, thread = thread_index(builder, bucket->labels);
    if (builder->options.groups_by_comm && profile->labels.texts[LABEL_COMM].values.count > 1) {
        struct outline_function group = {outline->threads.items[thread].name, NO_TEXT,
                                         .kind = KIND_GROUP};
        struct outline_site site = {function_id(outline, group), NO_TEXT, 0};
        root = tree_extend(&outline->stacks, 0, site_id(outline, site));
    }
    uint32_t stack = projection_node(&builder->projection, root, bucket->stack);
    if (state != STATE_RUNNING)
        stack = tree_extend(&outline->stacks, stack, wait_site(outline, state));
    /* perf's own off-CPU samples are sums, which it dates at the end of all time. */
    uint32_t slice = label_value(&profile->labels, bucket->labels, LABEL_TIME_SLICE);
    vector_push(&outline->samples,
                {thread, slice == UINT32_MAX ? 0 : slice, stack, bucket->weight});
    weight_add(&outline->sides[builder->side], bucket->weight);
    if (state == STATE_RUNNING)
        weight_add(&outline->running[builder->side], bucket->weight);
}

static void add_profile(struct outline_builder builder)
{
    const struct profile *profile = builder.functions->profile;
    struct outline *outline = builder.outline;
    const struct event *event = profile->events.items[builder.event].event;
    text_id(outline, "");
    tree_init(&outline->stacks);
    builder.projection =
        (struct projection){&profile->stacks, extend_by_frame, .context = &builder};
    outline->event_name = text_id(outline, event->name);
    outline->is_time = event_is_time(event);
    vector_each(bucket, &profile->buckets)
        if (bucket_event(profile, bucket) == builder.event)
            add_bucket(&builder, bucket);
    vector_free(&builder.runs);
    vector_free(&builder.frame_sites);
    vector_free(&builder.outlined_functions);
    vector_free(&builder.source);
    projection_cleanup(&builder.projection);
    map_cleanup(&builder.thread_numbers);
    map_cleanup(&builder.texts_by_address);
}

static void number_depth_first(struct outline *outline)
{
    OWNED(free) uint32_t *ids = tree_order_depth_first(&outline->stacks, &outline->ends);
    vector_each(sample, &outline->samples)
        sample->stack = ids[sample->stack];
}

void outline_build(struct outline *outline, const struct functions *functions, uint32_t event,
                   struct outline_options options)
{
    add_profile((struct outline_builder){outline, functions, options, .event = event});
    number_depth_first(outline);
}

void outline_build_comparison(struct outline *outline,
                              const struct functions *const functions[static 2],
                              const uint32_t events[static 2])
{
    outline->is_comparison = true;
    struct intern_table other_objects[2] = {0};
    OWNED(matcher) struct matcher matcher = {0};
    for (uint32_t side = 0; side < 2; side++) {
        vector_each(function, &functions[!side]->all)
            intern_string(&other_objects[side], function_object(function));
        vector_each(function, &functions[side]->all)
            matcher_add(&matcher, compared_object(function, &other_objects[side]),
                        &function->symbol);
    }
    for (uint32_t side = 0; side < 2; side++) {
        add_profile((struct outline_builder){outline, functions[side], .event = events[side],
                                             .side = side, .other_objects = &other_objects[side],
                                             .matcher = &matcher});
        intern_cleanup(&other_objects[side]);
    }
    number_depth_first(outline);
}

void outline_cleanup(struct outline *outline)
{
    intern_cleanup(&outline->texts);
    intern_cleanup(&outline->functions);
    intern_cleanup(&outline->sites);
    tree_cleanup(&outline->stacks);
    vector_free(&outline->ends);
    vector_free(&outline->threads);
    vector_free(&outline->samples);
    vector_free(&outline->built_from);
}

static int by_thread_and_time(const void *first, const void *second)
{
    const struct outline_sample *a = first, *b = second;
    return COMPARE(a->thread, b->thread) ?: COMPARE(a->time_slice, b->time_slice)
                                                ?: COMPARE(a->stack, b->stack);
}

void outline_order_samples(struct outline *outline, uint32_t factor)
{
    vector_each(sample, &outline->samples)
        sample->time_slice /= factor;
    vector_sort(&outline->samples, by_thread_and_time);
    struct outline_sample *samples = outline->samples.items;
    size_t kept = 0;
    vector_each(sample, &outline->samples) {
        if (kept && by_thread_and_time(&samples[kept - 1], sample) == 0)
            weight_add(&samples[kept - 1].weight, sample->weight);
        else
            samples[kept++] = *sample;
    }
    outline->samples.count = kept;
}

static int by_thread_and_stack(const void *first, const void *second)
{
    const struct outline_sample *a = first, *b = second;
    return COMPARE(a->thread, b->thread) ?: COMPARE(a->stack, b->stack) ?: by_thread_and_time(a, b);
}

void outline_apportion_samples(struct outline *outline)
{
    /* In this order, rounding moves no thread's or caller's total by a whole sample. */
    vector_sort(&outline->samples, by_thread_and_stack);
    struct apportioner apportioner = {.whole = outline->running[0]};
    vector_each(sample, &outline->samples)
        if (!outline_is_off_cpu(outline, sample->stack))
            sample->weight.samples = apportion_next(&apportioner, sample->weight);
}

uint64_t *outline_waits(const struct outline *outline)
{
    uint64_t *waits = xcalloc(tree_size(&outline->stacks), sizeof(*waits));
    vector_each(sample, &outline->samples)
        if (outline_is_off_cpu(outline, sample->stack))
            waits[sample->stack] += sample->weight.period;
    for (uint32_t id = tree_size(&outline->stacks) - 1; id > 0; id--)
        waits[tree_caller(&outline->stacks, id)] += waits[id];
    return waits;
}

struct weight *outline_totals(const struct outline *outline, uint32_t side)
{
    struct weight *totals = xcalloc(tree_size(&outline->stacks), sizeof(*totals));
    vector_each(sample, &outline->samples)
        if (outline->threads.items[sample->thread].side == side)
            weight_add(&totals[sample->stack], sample->weight);
    tree_sum(&outline->stacks, totals);
    return totals;
}

struct short_text outline_amount(const struct outline *outline, double period)
{
    if (outline->is_time)
        return text_of_duration(period);
    return text_of_count(period < 0x1p64 ? (uint64_t)period : UINT64_MAX);
}
