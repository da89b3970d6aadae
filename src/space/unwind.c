#include "space/unwind.h"

#include "base/parallel.h"
#include "space/frame_guess.h"

enum {
    JOBS_PER_SLICE = 64,
    SLICES_PER_WORKER = 4, /* fewer do not pay for starting a thread */
    OFFSET_BITS = 40,
    CACHE_LINE = 64,
    PREFETCHED_BYTES = 4096,
};

/* One for each worker, so that hits take no lock. */
struct rule_cache {
    _Alignas(CACHE_LINE) struct map numbers;  /* by module and offset */
    VECTOR(const struct unwind_rule *) rules; /* NULL: no CFI there */
    struct arena storage;
};

struct slice {
    _Alignas(CACHE_LINE) u64_vector words;
};

struct unwinder {
    const char *arch;
    unsigned workers;
    struct rule_cache *caches;
    VECTOR(struct slice *) slices;
    struct unwind_job *jobs;
    size_t job_count;
};

static void *zeroed_lines(size_t size)
{
    return memset(checked(aligned_alloc(CACHE_LINE, size)), 0, size);
}

struct unwinder *unwinder_new(const char *arch, unsigned workers)
{
    struct unwinder unwinder = {arch, workers,
                                .caches = zeroed_lines(workers * sizeof(struct rule_cache))};
    return xmemdup(&unwinder, sizeof(unwinder));
}

void unwinder_free(struct unwinder *unwinder)
{
    if (!unwinder)
        return;
    for (struct rule_cache *cache = unwinder->caches; cache < unwinder->caches + unwinder->workers;
         cache++) {
        map_cleanup(&cache->numbers);
        vector_free(&cache->rules);
        arena_cleanup(&cache->storage);
    }
    vector_each(slice, &unwinder->slices) {
        vector_free(&(*slice)->words);
        free(*slice);
    }
    vector_free(&unwinder->slices);
    free(unwinder->caches);
    free(unwinder);
}

static const struct unwind_rule *derive_rule(struct rule_cache *cache, struct location location,
                                             uint16_t elf_machine)
{
    uint64_t address;
    struct unwind_rule rule;
    struct object *object = location_object(location, &address);
    if (!object || object_file(object)->machine != elf_machine ||
        !object_unwind_rule(object, address, &rule))
        return NULL;
    rule.is_outermost |= is_thread_entry(object, address);
    return arena_copy(&cache->storage, &rule, unwind_rule_size(&rule));
}

static const struct unwind_rule *rule_at(struct rule_cache *cache, struct location location,
                                         uint16_t elf_machine)
{
    if (location.offset >> OFFSET_BITS || location.module->kind == MODULE_JIT)
        return NULL;
    uint32_t *number =
        map_slot(&cache->numbers, (uint64_t)location.module->id << OFFSET_BITS | location.offset);
    if (!*number) {
        vector_push(&cache->rules, derive_rule(cache, location, elf_machine));
        *number = (uint32_t)cache->rules.count;
    }
    return cache->rules.items[*number - 1];
}

/* Pointer authentication keeps a signature above the address, whose width the recording omits. */
static uint64_t without_signature(const struct address_space *space, uint64_t address)
{
    static const unsigned widths[] = {52, 48, 47, 42, 39};
    for (size_t i = 0; i < ARRAY_SIZE(widths); i++) {
        uint64_t plain = address & ((UINT64_C(1) << widths[i]) - 1);
        if (address_space_find(space, plain - 1))
            return plain;
    }
    return address;
}

static enum step step_by_rule(struct frame_state *state, const struct unwind_rule *rule)
{
    if (rule->is_outermost)
        return STEP_AT_END;
    if (!frame_apply_rule(state, rule))
        return STEP_FAILED;
    return rule->is_signal_frame ? STEP_TO_INTERRUPTED : STEP_TO_CALLER;
}

/* Appends the callers of the frame in `state`. */
static enum stack_end unwind_callers(struct rule_cache *cache, struct frame_state *state,
                                     const struct address_space *space, u64_vector *chain)
{
    bool was_interrupted = true;
    const struct mapping *mapping = address_space_find(space, state->pc);
    for (size_t frames = 1; mapping; frames++) {
        if (frames == MOST_FRAMES)
            return STACK_TOO_DEEP;
        struct location location = {mapping->module, state->pc - !was_interrupted + mapping->bias};
        const struct unwind_rule *rule = rule_at(cache, location, state->architecture->elf_machine);
        uint64_t inner_stack = frame_stack_pointer(state);
        state->ran_off_dump = false;
        enum step step = rule ? step_by_rule(state, rule)
                              : frame_guess_caller(state, space, location, was_interrupted);
        if (step == STEP_AT_END || (step != STEP_FAILED && !state->pc && !was_interrupted))
            return STACK_WHOLE;
        if (step == STEP_FAILED)
            return state->ran_off_dump ? STACK_DUMP_TOO_SMALL : STACK_UNWIND_FAILED;
        /* Only an interrupted leaf has no frame at all. A signal may come from another stack. */
        if (step == STEP_TO_CALLER && frame_stack_pointer(state) < inner_stack + !was_interrupted)
            break;
        if (state->architecture->link_register)
            state->pc = without_signature(space, state->pc);
        was_interrupted = step == STEP_TO_INTERRUPTED;
        uint64_t address = state->pc - !was_interrupted;
        if (address < mapping->start || address >= mapping->end)
            mapping = address_space_find(space, address);
        if (mapping && was_interrupted)
            vector_push(chain, (uint64_t)PERF_CONTEXT_USER);
        if (mapping)
            vector_push(chain, state->pc);
    }
    return STACK_UNWIND_FAILED;
}

/* Whether a user address is a leftover of the program that execve is replacing. */
static bool is_stale(const struct unwind_job *job, uint64_t address)
{
    return job->is_in_exec ||
           (job->awaits_start && !address_space_find(job->thread->process->space, address));
}

static void unwind_job(const struct unwinder *unwinder, struct rule_cache *cache,
                       struct unwind_job *job, u64_vector *chain)
{
    const struct sample *sample = &job->sample;
    struct frame_state state;
    bool can_unwind = frame_state_init(&state, unwinder->arch, sample);
    if (!state.pc && sample_mode(sample) == PERF_RECORD_MISC_USER)
        state.pc = sample->ip;
    size_t first = chain->count;
    for (struct cursor words = sample->callchain; cursor_left(&words);) {
        uint64_t word = cursor_u64(&words);
        if (word == (uint64_t)PERF_CONTEXT_USER)
            break;
        vector_push(chain, word);
    }
    if (chain->count == first && sample_mode(sample) == PERF_RECORD_MISC_KERNEL)
        vector_append(chain, ((uint64_t[]){PERF_CONTEXT_KERNEL, sample->ip}), 2);
    if (!state.pc || is_stale(job, state.pc))
        return;
    vector_append(chain, ((uint64_t[]){PERF_CONTEXT_USER, state.pc}), 2);
    enum stack_end end = can_unwind
                             ? unwind_callers(cache, &state, job->thread->process->space, chain)
                             : STACK_UNWIND_FAILED;
    /* The kernel stops copying at a page that is not present; a larger dump would not help. */
    if (end == STACK_DUMP_TOO_SMALL &&
        sample->stack.size + 1024 < sample->event->attr.sample_stack_user)
        end = STACK_UNWIND_FAILED;
    chain_mark_end(chain, end);
}

/* Each frame's place depends on the last one's, so without this every read waits for memory. */
static void prefetch_dump(const struct sample *sample)
{
    __builtin_prefetch(sample->registers.at);
    for (size_t at = 0; at < MIN(sample->stack.size, PREFETCHED_BYTES); at += CACHE_LINE)
        __builtin_prefetch(sample->stack.data + at, 0, 0);
}

static void unwind_slice(void *context, size_t index, unsigned worker)
{
    struct unwinder *unwinder = context;
    struct unwind_job *jobs = unwinder->jobs + index * JOBS_PER_SLICE;
    size_t count = MIN(JOBS_PER_SLICE, unwinder->job_count - index * JOBS_PER_SLICE),
           ends[JOBS_PER_SLICE];
    u64_vector *words = &unwinder->slices.items[index]->words;
    words->count = 0;
    vector_reserve(words, 1);
    for (size_t i = 0; i < count; i++) {
        if (i + 1 < count)
            prefetch_dump(&jobs[i + 1].sample);
        if (jobs[i].was_unwound)
            unwind_job(unwinder, &unwinder->caches[worker], &jobs[i], words);
        ends[i] = words->count;
    }
    for (size_t i = 0, start = 0; i < count; start = ends[i++])
        if (jobs[i].was_unwound)
            jobs[i].chain = chain_cursor(words->items + start, ends[i] - start);
}

static bool has_user_frames(struct cursor chain)
{
    while (cursor_left(&chain))
        if (cursor_u64(&chain) == (uint64_t)PERF_CONTEXT_USER)
            return cursor_left(&chain) > 8;
    return false;
}

static void drop_stale_frames(struct unwind_job *job)
{
    for (struct cursor rest = job->chain; cursor_left(&rest) >= 16;) {
        const uint8_t *marker = rest.at;
        if (cursor_u64(&rest) != (uint64_t)PERF_CONTEXT_USER)
            continue;
        if (is_stale(job, cursor_u64(&rest)))
            job->chain.end = marker;
        return;
    }
}

bool unwind_job_init(struct unwind_job *job, struct machine *machine, const struct record *record,
                     const struct event *event)
{
    job->record = *record;
    if (!sample_decode(record, event, &job->sample))
        return false;
    job->thread = machine_thread(machine, job->sample.pid, job->sample.tid);
    struct process *process = job->thread->process;
    if (sample_mode(&job->sample) == PERF_RECORD_MISC_USER)
        process->is_in_exec = process->awaits_start = false;
    job->is_in_exec = process->is_in_exec;
    job->awaits_start = process->awaits_start;
    job->chain = job->sample.callchain;
    /* simpleperf keeps the registers beside a chain that it has already unwound. */
    job->was_unwound = (event->attr.sample_type & PERF_SAMPLE_STACK_USER) &&
                       job->sample.registers_abi && !has_user_frames(job->chain);
    if (job->awaits_start && sample_mode(&job->sample) == PERF_RECORD_MISC_KERNEL)
        drop_stale_frames(job);
    return true;
}

void unwinder_run(struct unwinder *unwinder, struct unwind_job *jobs, size_t count)
{
    size_t dumps = 0, slices = howmany(count, JOBS_PER_SLICE);
    for (size_t i = 0; i < count; i++)
        dumps += jobs[i].was_unwound;
    if (!dumps)
        return;
    while (unwinder->slices.count < slices)
        vector_push(&unwinder->slices, zeroed_lines(sizeof(struct slice)));
    unwinder->jobs = jobs;
    unwinder->job_count = count;
    parallel_for(slices, (unsigned)MIN(unwinder->workers, 1 + slices / SLICES_PER_WORKER),
                 unwind_slice, unwinder);
}
