#include "profile/model/profile.h"

#include "base/notes.h"
#include "profile/model/preloader.h"

enum { WAITING_WEIGHTS = 64 };

/* One frame of the stack that was added last. */
struct recent_frame {
    struct location location;
    uint32_t stack;
};

struct stack_hint {
    uint32_t bucket_number;              /* the last that had the stack */
    uint32_t callee_frame, callee_stack; /* the last call from it */
};

/* All that a sample's labels depend on, unless there are branches or time slices. */
struct label_sources {
    const struct event *event;
    uint32_t comm, region;
    int32_t pid, tid, cpu;
};

/* A sample without a stack. */
struct lone_sample {
    struct location location;
    uint64_t period;
    uint32_t labels;
};

struct loader {
    struct profile *profile;
    const struct recording *recording;
    const struct profile_options *options;
    VECTOR(struct map) frame_ids; /* by module id, then offset */
    struct map bucket_numbers;
    u32_vector comm_texts, region_texts; /* the values of labels, by the recording's ids */
    uint32_t file_text;
    struct preloader preloader;
    /* Dense short cuts past the maps, whose cache misses were half of a flat report. */
    VECTOR(struct stack_hint) hints; /* by stack id */
    u32_vector outermost_stacks;     /* by frame id */
    /* Neighbouring samples mostly share their labels and the outer part of their stacks. */
    struct label_sources last_sources;
    struct labels last_labels;
    uint32_t last_labels_id;
    VECTOR(struct recent_frame) recent;
    /* Weights are added in batches, so that their cache misses overlap. */
    struct bucket waiting[WAITING_WEIGHTS];
    size_t waiting_count;
    struct lone_sample lone[WAITING_WEIGHTS]; /* these wait for their frames too */
    size_t lone_count;
};

void profile_init(struct profile *profile)
{
    vector_at(&profile->frames, TRUNCATED_FRAME);
    tree_init(&profile->stacks);
}

uint32_t profile_add_bucket(struct profile *profile, struct map *bucket_numbers,
                            struct bucket bucket)
{
    uint32_t *number = map_slot(bucket_numbers, pair_key(bucket.labels, bucket.stack));
    if (*number) {
        weight_add(&profile->buckets.items[*number - 1].weight, bucket.weight);
    } else {
        vector_push(&profile->buckets, bucket);
        *number = (uint32_t)profile->buckets.count;
    }
    return *number;
}

static uint32_t frame_id(struct loader *loader, struct location location)
{
    if (!location.module)
        return TRUNCATED_FRAME;
    struct map *ids = vector_at(&loader->frame_ids, location.module->id);
    if (!ids->count)
        preloader_add(&loader->preloader, location.module);
    uint32_t *id = map_slot(ids, location.offset);
    if (!*id) {
        *id = (uint32_t)loader->profile->frames.count;
        vector_push(&loader->profile->frames, location);
        struct filter *filter = loader->options->filter;
        if (filter && filter->matches_callers && !filter_accepts_code(filter, location))
            *map_slot(&loader->profile->unchosen_frames, *id) = true;
    }
    return *id;
}

static uint32_t hinted_stack_id(struct loader *loader, uint32_t caller, uint32_t frame)
{
    struct stack_tree *stacks = &loader->profile->stacks;
    if (!caller) {
        uint32_t *id = vector_at(&loader->outermost_stacks, frame);
        return *id = *id ?: tree_extend(stacks, 0, frame);
    }
    struct stack_hint *hint = vector_at(&loader->hints, caller);
    if (hint->callee_frame != frame) {
        hint->callee_frame = frame;
        hint->callee_stack = tree_extend(stacks, caller, frame);
    }
    return hint->callee_stack;
}

/* The stack of the first `depth` recent frames, extended by one. */
static uint32_t extend_stack(struct loader *loader, size_t depth, struct location location)
{
    struct recent_frame *recent = vector_reserve(&loader->recent, 1);
    if (depth < loader->recent.count && recent[depth].location.module == location.module &&
        recent[depth].location.offset == location.offset)
        return recent[depth].stack;
    uint32_t caller = depth ? recent[depth - 1].stack : 0;
    recent[depth] = (struct recent_frame){
        location, hinted_stack_id(loader, caller, frame_id(loader, location))};
    loader->recent.count = depth + 1;
    return recent[depth].stack;
}

static uint32_t stack_id(struct loader *loader, const struct sample *sample)
{
    const frame_vector *frames = &sample->stack->frames;
    size_t depth = 0;
    if (sample->stack->end != STACK_WHOLE)
        extend_stack(loader, depth++, (struct location){0});
    for (size_t i = frames->count, first = sample_first_caller(sample); i > first; i--)
        extend_stack(loader, depth++, frames->items[i - 1].location);
    return extend_stack(loader, depth, sample->own.location);
}

/* A missing end is in no module, like an address where nothing was mapped. */
static struct location branch_end(const struct loader *loader, struct location end)
{
    return end.module ? end : (struct location){loader->recording->modules->unknown, 0};
}

static void label_branch(struct loader *loader, const struct located_branch *entry,
                         struct labels *labels)
{
    labels_put(labels, LABEL_BRANCH_FROM, frame_id(loader, branch_end(loader, entry->from)));
    labels_put(labels, LABEL_BRANCH_CYCLES, entry->branch.cycles);
    labels_put(labels, LABEL_BRANCH_PREDICTION, entry->branch.prediction);
    labels_put(labels, LABEL_BRANCH_TYPE, entry->branch.type);
    labels_put(labels, LABEL_BRANCH_PRIVILEGE, entry->branch.privilege);
    labels_put(labels, LABEL_BRANCH_IN_TRANSACTION, entry->branch.in_transaction);
    labels_put(labels, LABEL_BRANCH_ABORT, entry->branch.is_abort);
}

static uint32_t time_slice_of(const struct loader *loader, uint64_t time)
{
    const struct profile_options *options = loader->options;
    uint64_t start = loader->recording->totals.first_time;
    if (options->is_for_timeline && options->filter)
        start = MAX(start, filter_earliest_time(options->filter));
    uint64_t slice = (MAX(time, start) - start) / options->time_slice_ns;
    if (slice >= UINT32_MAX)
        return UINT32_MAX;
    /* Finer times would only take memory: the last sample's step is at least this one's. */
    uint32_t step = options->is_for_timeline ? timeline_step((uint32_t)slice) : 1;
    return (uint32_t)slice & ~(step - 1);
}

static void label_origin(struct loader *loader, const struct sample *sample, struct labels *labels)
{
    struct label_sets *sets = &loader->profile->labels;
    uint32_t *comm = vector_at(&loader->comm_texts, sample->thread->comm);
    labels_put(labels, LABEL_COMM, *comm = *comm ?: label_text_id(sets, LABEL_COMM, sample->comm));
    if (sample->region) {
        const char *name = loader->recording->marks.regions.items[sample->region].name;
        uint32_t *region = vector_at(&loader->region_texts, sample->region);
        labels_put(labels, LABEL_REGION,
                   *region = *region ?: label_text_id(sets, LABEL_REGION, name));
    }
    labels_put(labels, LABEL_FILE, loader->file_text);
    if (loader->options->keeps_threads) {
        labels_put(labels, LABEL_PID, (uint32_t)sample->thread->pid);
        labels_put(labels, LABEL_TID, (uint32_t)sample->thread->tid);
    }
    if (loader->options->keeps_cpus)
        labels_put(labels, LABEL_CPU, (uint32_t)sample->cpu);
}

static bool repeats_labels(struct loader *loader, const struct sample *sample)
{
    struct label_sources *last = &loader->last_sources;
    const struct thread *thread = sample->thread;
    if (last->event == sample->event && last->comm == thread->comm &&
        last->region == sample->region && last->pid == thread->pid && last->tid == thread->tid &&
        last->cpu == sample->cpu)
        return true;
    *last = (struct label_sources){sample->event, thread->comm, sample->region,
                                   thread->pid,   thread->tid,  sample->cpu};
    return false;
}

/* `entry` is NULL unless branches are counted. */
static uint32_t labels_id(struct loader *loader, const struct sample *sample,
                          const struct located_branch *entry)
{
    if (!entry && !loader->options->time_slice_ns && repeats_labels(loader, sample))
        return loader->last_labels_id;
    struct labels labels;
    labels.event = loader->profile->summed_time ? 0 : sample->event->index;
    labels.count = 0;
    label_origin(loader, sample, &labels);
    labels_put(&labels, LABEL_STATE, sample->event->state);
    if (entry)
        label_branch(loader, entry, &labels);
    if (loader->options->time_slice_ns)
        labels_put(&labels, LABEL_TIME_SLICE, time_slice_of(loader, sample->time));
    if (!loader->last_labels_id ||
        memcmp(&labels, &loader->last_labels, labels_size(&labels)) != 0) {
        memcpy(&loader->last_labels, &labels, labels_size(&labels));
        loader->last_labels_id = label_sets_add(&loader->profile->labels, &labels);
    }
    return loader->last_labels_id;
}

static void add_waiting_weights(struct loader *loader)
{
    struct profile *profile = loader->profile;
    const struct bucket *end = loader->waiting + loader->waiting_count;
    for (const struct bucket *bucket = loader->waiting; bucket < end; bucket++) {
        uint32_t number = vector_at(&loader->hints, bucket->stack)->bucket_number;
        if (number)
            __builtin_prefetch(&profile->buckets.items[number - 1]);
        else
            map_prefetch(&loader->bucket_numbers, pair_key(bucket->labels, bucket->stack));
    }
    for (const struct bucket *bucket = loader->waiting; bucket < end; bucket++) {
        uint32_t *number = &loader->hints.items[bucket->stack].bucket_number;
        if (*number && profile->buckets.items[*number - 1].labels == bucket->labels)
            weight_add(&profile->buckets.items[*number - 1].weight, bucket->weight);
        else
            *number = profile_add_bucket(profile, &loader->bucket_numbers, *bucket);
    }
    loader->waiting_count = 0;
}

static void add_weight(struct loader *loader, struct bucket bucket, enum stack_end end)
{
    struct profile *profile = loader->profile;
    loader->waiting[loader->waiting_count++] = bucket;
    if (loader->waiting_count == WAITING_WEIGHTS)
        add_waiting_weights(loader);
    struct profile_event *event = vector_at(&profile->events, bucket_event(profile, &bucket));
    weight_add(&event->weight, bucket.weight);
    event->period_by_end[end] += bucket.weight.period;
    event->is_of_branches = loader->options->counts_branches;
}

static void add_lone_samples(struct loader *loader)
{
    uint32_t frames[WAITING_WEIGHTS];
    for (size_t i = 0; i < loader->lone_count; i++) {
        frames[i] = frame_id(loader, loader->lone[i].location);
        __builtin_prefetch(vector_at(&loader->outermost_stacks, frames[i]));
    }
    for (size_t i = 0; i < loader->lone_count; i++) {
        const struct lone_sample *sample = &loader->lone[i];
        uint32_t stack = hinted_stack_id(loader, 0, frames[i]);
        __builtin_prefetch(vector_at(&loader->hints, stack));
        add_weight(loader, (struct bucket){sample->labels, stack, {1, sample->period}},
                   STACK_WHOLE);
    }
    loader->lone_count = 0;
}

static void hold_lone_sample(struct loader *loader, const struct sample *sample)
{
    struct location own = sample->own.location;
    map_prefetch(vector_at(&loader->frame_ids, own.module->id), own.offset);
    loader->lone[loader->lone_count++] =
        (struct lone_sample){own, sample->period, labels_id(loader, sample, NULL)};
    if (loader->lone_count == WAITING_WEIGHTS)
        add_lone_samples(loader);
}

static bool is_kept(const struct loader *loader, const struct located_branch *entry)
{
    return !entry->fault ||
           (loader->options->filter && loader->options->filter->keeps_raw_branches);
}

static void add_to_flow(struct loader *loader, const struct located_branch *entry)
{
    struct flow *flow = &loader->profile->flow;
    uint32_t from = frame_id(loader, branch_end(loader, entry->from)),
             to = frame_id(loader, branch_end(loader, entry->to));
    bool has_block = entry->runs_to_next && is_kept(loader, entry - 1);
    struct flow_edge *edge = flow_edge(flow, from, to);
    edge->count++;
    edge->mispredicted += entry->branch.prediction == MISPREDICTED;
    edge->followed += has_block;
    edge->type = entry->branch.type;
    if (!has_block)
        return;
    struct flow_block *block = flow_block(flow, to, frame_id(loader, entry[-1].from));
    block->count++;
    block->cycles += entry[-1].branch.cycles;
    block->timed += entry[-1].branch.cycles != 0;
}

static void add_sample(void *context, const struct sample *sample)
{
    struct loader *loader = context;
    if (!sample->stack->frames.count && sample->stack->end == STACK_WHOLE &&
        !sample->branches->count && !loader->options->counts_branches) {
        hold_lone_sample(loader, sample);
        return;
    }
    add_lone_samples(loader); /* ids follow the order of the samples */
    if (!loader->options->counts_branches)
        add_weight(loader,
                   (struct bucket){labels_id(loader, sample, NULL),
                                   stack_id(loader, sample),
                                   {1, sample->period}},
                   sample->stack->end);
    vector_each(entry, sample->branches) {
        if (!is_kept(loader, entry))
            continue;
        if (loader->options->counts_branches)
            add_weight(loader,
                       (struct bucket){labels_id(loader, sample, entry),
                                       extend_stack(loader, 0, branch_end(loader, entry->to)),
                                       {1, 1}},
                       STACK_WHOLE);
        if (loader->options->keeps_flow)
            add_to_flow(loader, entry);
    }
}

static void add_hidden(void *context, const struct sample *sample)
{
    struct profile *profile = ((struct loader *)context)->profile;
    weight_add(
        &vector_at(&profile->events, profile->summed_time ? 0 : sample->event->index)->hidden,
        (struct weight){1, sample->period});
}

static void note_faulty_branches(struct recording *recording, const struct filter *filter)
{
    const uint64_t *counts = recording->branch_checker.entries_by_fault;
    uint64_t faulty = 0;
    OWNED(strings) string_vector kinds = {0};
    for (enum branch_fault fault = BRANCH_SOUND + 1; fault < BRANCH_FAULT_KINDS; fault++) {
        faulty += counts[fault];
        if (counts[fault])
            vector_push(&kinds, xformat("%s %s", text_of_count(counts[fault]).text,
                                        branch_fault_text(fault)));
    }
    OWNED(free) char *list = text_join(&kinds, ", ");
    if (faulty && !(filter && filter->keeps_raw_branches))
        note_add(
            &recording->notes, "left out %s of %s branch entries: %s; --raw-branches keeps them",
            text_of_count(faulty).text, text_of_count(faulty + counts[BRANCH_SOUND]).text, list);
}

static struct event *summed_time_event(const struct header *header, enum time_kind kind)
{
    static char wall[] = "wall-time", off_cpu[] = "off-cpu-time";
    struct event event = *header->events.items[0];
    event.name = kind == TIME_WALL ? wall : off_cpu;
    event.role = EVENT_SUMMED_TIME;
    event.unit = UNIT_NANOSECONDS;
    event.state = STATE_RUNNING;
    event.attr.type = PERF_TYPE_SOFTWARE;
    event.attr.config = PERF_COUNT_SW_TASK_CLOCK;
    return xmemdup(&event, sizeof(event));
}

struct error *profile_load(struct profile *profile, struct recording *recording,
                           const struct profile_options *options)
{
    struct loader loader = {.profile = profile, .recording = recording, .options = options};
    profile_init(profile);
    loader.file_text = label_text_id(&profile->labels, LABEL_FILE, recording->path);
    if (options->filter && options->filter->matches_callers)
        *map_slot(&profile->unchosen_frames, TRUNCATED_FRAME) = true;
    if (options->filter && options->filter->time_kind >= TIME_OFF_CPU)
        profile->summed_time = summed_time_event(recording->header, options->filter->time_kind);
    preloader_start(&loader.preloader, options->detail);
    struct sink sink = {&loader, .wants_stacks = options->keeps_stacks && !options->counts_branches,
                        .wants_branches = options->counts_branches || options->keeps_flow,
                        .on_sample = add_sample};
    struct error *error =
        replay(recording, &(struct replay_options){
                              .sink = sink,
                              .on_hidden = options->counts_branches ? NULL : add_hidden,
                              .wants_span = options->time_slice_ns != 0,
                              .filter = options->filter,
                              .progress = options->progress,
                          });
    add_lone_samples(&loader);
    add_waiting_weights(&loader);
    preloader_stop(&loader.preloader);
    profile->cpu_coverage = recording->header->facts.cpu_coverage;
    note_faulty_branches(recording, options->filter);
    if (options->keeps_flow && profile->flow.edges.count && !profile->flow.blocks.count)
        note_add(&recording->notes, "no straight-line code can be told from these branches; "
                                    "blocks, loops and taken shares need `record -b`");
    if (options->keeps_cpus && !recording->header->events.items[0]->has_cpus)
        note_add(&recording->notes,
                 "the recording has no CPU numbers; perf records them with --sample-cpu");
    for (size_t i = 0; i < (profile->summed_time ? 1 : recording->header->events.count); i++)
        vector_at(&profile->events, i)->event =
            profile->summed_time ?: recording->header->events.items[i];

    vector_each(ids, &loader.frame_ids)
        map_cleanup(ids);
    vector_free(&loader.frame_ids);
    tree_seal(&profile->stacks);
    map_cleanup(&loader.bucket_numbers);
    vector_free(&loader.comm_texts);
    vector_free(&loader.region_texts);
    vector_free(&loader.recent);
    vector_free(&loader.hints);
    vector_free(&loader.outermost_stacks);
    return error;
}

void profile_cleanup(struct profile *profile)
{
    vector_free(&profile->events);
    vector_free(&profile->frames);
    tree_cleanup(&profile->stacks);
    label_sets_cleanup(&profile->labels);
    vector_free(&profile->buckets);
    map_cleanup(&profile->unchosen_frames);
    flow_cleanup(&profile->flow);
    free(profile->summed_time);
    arena_cleanup(&profile->joined_events);
}
