#include "record/samplers/softbranch/branch_trace.h"

#include "base/text.h"
#include "record/samplers/softbranch/cycle_model.h"

#include <sys/ptrace.h>
#include <sys/rseq.h>

/*
 * A timer starts traces, so code gets them in proportion to its time. If each also lasts equally
 * long, every branch that runs has the same chance of being in one.
 */
enum { TRACE_CYCLES = 1024 };
/* These bound how long the thread waits. A slow step reads a page or decodes an instruction. */
enum { MAX_STEPS = 12000, MAX_SLOW_STEPS = 160, MAX_PAGES = 512 };
/* Data behind a lock may change and change back, so one look is not enough. */
enum { LOOKS_AFTER_A_LOCK = 8 };

#define NEEDLESS_OPTIONS                                                                    \
    (PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_NO_FLAGS | PERF_SAMPLE_BRANCH_NO_CYCLES | \
     PERF_SAMPLE_BRANCH_TYPE_SAVE | PERF_SAMPLE_BRANCH_PRIV_SAVE)

enum trace_ending {
    WHOLE,
    IN_KERNEL,
    IN_32BIT_CODE,
    AT_UNFOLLOWED,
    AT_RSEQ,
    AT_RACE,
    AT_LIMIT,
    ENDINGS
};

struct path {
    branch_vector branches;
    size_t before_lock; /* how many came before the first lock; SIZE_MAX if there was none */
    enum trace_ending ending;
};

struct branch_follower {
    struct emulator *emulator;
    uint64_t filter;
    struct memory_copy memory;
    struct cycle_model model;
    struct path path, second_path;
    uint64_t traces, short_traces[ENDINGS];
};

struct trace_start {
    const struct tracee *tracee;
    const struct thread_registers *registers;
    const struct code_mappings *mappings;
    uint64_t rseq_field; /* where the thread announces a restartable sequence; 0 if nowhere */
};

struct error *branch_follower_open(uint64_t filter, struct branch_follower **follower)
{
    uint64_t beyond = filter & ~(uint64_t)(BRANCH_KINDS | NEEDLESS_OPTIONS);
    OWNED(free) char *names = branch_filter_text(beyond);
    if (beyond)
        return error_new(ERROR_UNSUPPORTED, "-j %s needs LBR or BRBE hardware", names);
    filter |= branch_filter_is_of_levels(filter) ? PERF_SAMPLE_BRANCH_ANY : 0;
    if (!(filter & BRANCH_KINDS))
        return error_new(ERROR_USAGE, "-j needs a kind of branch, such as any");
    struct emulator *emulator = NULL;
    TRY(emulator_open(&emulator));
    *follower = xcalloc(1, sizeof(**follower));
    (*follower)->emulator = emulator;
    (*follower)->filter = filter | PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_TYPE_SAVE;
    return NULL;
}

void branch_follower_free(struct branch_follower *follower)
{
    if (!follower)
        return;
    emulator_free(follower->emulator);
    memory_copy_cleanup(&follower->memory);
    vector_free(&follower->path.branches);
    vector_free(&follower->second_path.branches);
    free(follower);
}

uint64_t branch_follower_filter(const struct branch_follower *follower)
{
    return follower->filter;
}

static bool is_wanted(uint64_t filter, uint8_t type)
{
    static const uint64_t kinds[] = {
        [PERF_BR_COND] = PERF_SAMPLE_BRANCH_COND,
        [PERF_BR_IND] = PERF_SAMPLE_BRANCH_IND_JUMP,
        [PERF_BR_CALL] = PERF_SAMPLE_BRANCH_ANY_CALL | PERF_SAMPLE_BRANCH_CALL,
        [PERF_BR_IND_CALL] = PERF_SAMPLE_BRANCH_ANY_CALL | PERF_SAMPLE_BRANCH_IND_CALL,
        [PERF_BR_RET] = PERF_SAMPLE_BRANCH_ANY_RETURN,
    };
    return filter & (kinds[type] | PERF_SAMPLE_BRANCH_ANY);
}

static uint64_t find_rseq_field(const struct tracee *tracee)
{
    struct __ptrace_rseq_configuration rseq = {0};
    tracee_request(tracee, PTRACE_GET_RSEQ_CONFIGURATION, sizeof(rseq), (uintptr_t)&rseq);
    return rseq.rseq_abi_pointer ? rseq.rseq_abi_pointer + offsetof(struct rseq, rseq_cs) : 0;
}

/* A thread that was stopped in a restartable sequence goes on at its abort handler instead. */
static bool is_in_rseq(struct memory_copy *memory, const struct trace_start *start)
{
    uint64_t current = 0;
    struct rseq_cs section;
    if (start->rseq_field)
        memory_copy_peek(memory, start->rseq_field, &current, sizeof(current));
    return current &&
           memory_copy_peek(memory, current, &section, sizeof(section)) == sizeof(section) &&
           start->registers->ip - section.start_ip < section.post_commit_offset;
}

static bool is_code(const struct trace_start *start, uint64_t address)
{
    const struct mapping_record *mapping = code_mappings_find(start->mappings, address);
    return mapping && mapping->is_code;
}

static enum trace_ending emulate(struct branch_follower *follower, const struct trace_start *start,
                                 struct path *path)
{
    struct memory_copy *memory = &follower->memory;
    branch_vector *branches = &path->branches;
    size_t decoded = 0;
    for (size_t steps = 0; steps < MAX_STEPS && memory->pages_in_use < MAX_PAGES; steps++) {
        struct emulated_step step;
        if (!follower->emulator->step(follower->emulator, &step) ||
            (step.is_taken && !is_code(start, step.next)))
            return AT_UNFOLLOWED;
        if (step.stores_at && step.stores_at == start->rseq_field)
            return AT_RSEQ;
        if (step.may_lock)
            path->before_lock = MIN(path->before_lock, branches->count);
        decoded += step.is_new;
        bool is_over = cycle_model_add(&follower->model, &step) >= TRACE_CYCLES ||
                       decoded + memory->pages_in_use >= MAX_SLOW_STEPS;
        if (step.is_taken && is_wanted(follower->filter, step.branch_type))
            vector_push(branches, {.from = step.address,
                                   .to = step.next,
                                   .type = step.branch_type,
                                   .privilege = PERF_BR_PRIV_USER});
        memory->mark = (uint32_t)branches->count;
        /* Only a taken branch shows the straight code before it, so a long block is finished. */
        if ((step.is_taken || !(follower->filter & PERF_SAMPLE_BRANCH_ANY)) &&
            branches->count >= (is_over ? FEWEST_TRACED_BRANCHES : MAX_TRACED_BRANCHES))
            return WHOLE;
    }
    return AT_LIMIT;
}

static void follow(struct branch_follower *follower, const struct trace_start *start,
                   struct path *path)
{
    path->branches.count = 0;
    path->before_lock = SIZE_MAX;
    memory_copy_reset(&follower->memory, start->tracee->tid);
    cycle_model_restart(&follower->model);
    /* Time in a system call says nothing about how often the code after it runs. */
    if (start->registers->call >= 0)
        path->ending = IN_KERNEL;
    else if (is_in_rseq(&follower->memory, start))
        path->ending = AT_RSEQ;
    else if (!follower->emulator->start(follower->emulator, start->tracee, start->registers,
                                        &follower->memory))
        path->ending = IN_32BIT_CODE;
    else
        path->ending = emulate(follower, start, path);
}

static size_t common_start(const branch_vector *a, const branch_vector *b)
{
    size_t count = 0;
    while (count < MIN(a->count, b->count) && a->items[count].from == b->items[count].from &&
           a->items[count].to == b->items[count].to)
        count++;
    return count;
}

/*
 * Other threads run on meanwhile. If all that was read is still the same, it all held at one
 * moment, and the path is what the thread would have done then. Past a word that changed, the path
 * is kept as far as it comes out the same with the new values, but not past a lock: we did not take
 * it.
 */
static void cut_at_race(struct branch_follower *follower, const struct trace_start *start)
{
    struct path *path = &follower->path;
    size_t sound = path->branches.count;
    for (int looks = path->before_lock < sound ? LOOKS_AFTER_A_LOCK : 1; looks && sound; looks--) {
        uint32_t change = memory_copy_first_change(&follower->memory);
        sound = MIN(sound, change);
    }
    if (sound < MIN(path->branches.count, path->before_lock)) {
        follow(follower, start, &follower->second_path);
        size_t same = common_start(&path->branches, &follower->second_path.branches);
        sound = MAX(sound, MIN(same, path->before_lock));
    }
    if (sound < path->branches.count) {
        path->branches.count = sound;
        path->ending = AT_RACE;
    }
}

const branch_vector *branch_follower_trace(struct branch_follower *follower,
                                           const struct tracee *tracee,
                                           const struct thread_registers *registers,
                                           const struct code_mappings *mappings)
{
    struct trace_start start = {tracee, registers, mappings, find_rseq_field(tracee)};
    struct path *path = &follower->path;
    follow(follower, &start, path);
    cut_at_race(follower, &start);
    follower->traces++;
    follower->short_traces[path->ending] += path->branches.count < FEWEST_TRACED_BRANCHES;
    return &path->branches;
}

char *branch_follower_warning(const struct branch_follower *follower)
{
    enum { FEWEST_TO_MENTION = 10 };
    static const char *const reasons[ENDINGS] = {
        [IN_KERNEL] = "began in a system call",
        [IN_32BIT_CODE] = "began in 32-bit code",
        [AT_UNFOLLOWED] = "reached a system call, a page fault, the clock or a rare instruction",
        [AT_RSEQ] = "reached a restartable sequence",
        [AT_RACE] = "depended on memory that another thread was changing",
        [AT_LIMIT] = "met too few branches of the wanted kinds",
    };
    OWNED(strings) string_vector parts = {0};
    uint64_t all = 0;
    for (enum trace_ending ending = WHOLE + 1; ending < ENDINGS; ending++) {
        uint64_t count = follower->short_traces[ending];
        all += count;
        if (count)
            vector_push(&parts, xformat("%s %s", text_of_count(count).text, reasons[ending]));
    }
    if (all < FEWEST_TO_MENTION || all < follower->traces / 5)
        return NULL;
    OWNED(free) char *list = text_join(&parts, "; ");
    return xformat("%s of %s stacks have fewer than %d branches: %s", text_of_count(all).text,
                   text_of_count(follower->traces).text, FEWEST_TRACED_BRANCHES, list);
}
