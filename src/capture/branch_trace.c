#include "capture/branch_trace.h"

#include "base/text.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/rseq.h>

enum { WANTED_BRANCHES = 16, MOST_STOPS = 96, MOST_RUNS_UNSTOPPED = 32 };
#define TRAP_BIT (UINT64_C(1) << (SIGTRAP - 1))
#define BRANCH_KINDS                                                                        \
    (PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_ANY_CALL | PERF_SAMPLE_BRANCH_ANY_RETURN | \
     PERF_SAMPLE_BRANCH_IND_CALL | PERF_SAMPLE_BRANCH_COND | PERF_SAMPLE_BRANCH_IND_JUMP |  \
     PERF_SAMPLE_BRANCH_CALL)
#define NEEDLESS_OPTIONS                                                                    \
    (PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_NO_FLAGS | PERF_SAMPLE_BRANCH_NO_CYCLES | \
     PERF_SAMPLE_BRANCH_TYPE_SAVE | PERF_SAMPLE_BRANCH_PRIV_SAVE)

struct error *branch_follower_open(struct branch_follower *follower, uint64_t filter)
{
    uint64_t beyond = filter & ~(uint64_t)(BRANCH_KINDS | NEEDLESS_OPTIONS);
    OWNED(free) char *names = branch_filter_text(beyond);
    if (beyond)
        return error_new(ERROR_UNSUPPORTED, "-j %s needs LBR or BRBE hardware", names);
    if (!(filter & BRANCH_KINDS))
        return error_new(ERROR_USAGE, "-j needs a kind of branch, such as any");
    follower->filter = filter | PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_TYPE_SAVE;
    return code_flow_open_decoder(&follower->decoder);
}

void branch_follower_cleanup(struct branch_follower *follower)
{
    decoder_free(follower->decoder);
}

void code_cache_cleanup(struct code_cache *cache)
{
    map_cleanup(&cache->numbers);
    vector_free(&cache->ends);
    *cache = (struct code_cache){0};
}

static struct run_end end_of_run(const struct trace_stop *stop, uint64_t start)
{
    struct code_cache *cache = stop->cache;
    uint32_t number = map_get(&cache->numbers, start);
    if (number)
        return cache->ends.items[number - 1];
    struct run_end end = code_flow_scan(stop->follower->decoder, stop->tracee, start);
    /* JIT compilers rewrite their code, also in files that only live in memory. */
    const struct mapping_record *mapping = code_mappings_find(stop->mappings, start);
    if (end.size && mapping && mapping->inode.number && !text_ends(mapping->path, " (deleted)")) {
        vector_push(&cache->ends, end);
        *map_slot(&cache->numbers, start) = (uint32_t)cache->ends.count;
    }
    return end;
}

static void add_branch(struct branch_trace *trace, uint64_t filter, const struct run_end *end,
                       uint64_t target)
{
    static const uint64_t kinds[] = {
        [PERF_BR_COND] = PERF_SAMPLE_BRANCH_COND,
        [PERF_BR_IND] = PERF_SAMPLE_BRANCH_IND_JUMP,
        [PERF_BR_CALL] = PERF_SAMPLE_BRANCH_ANY_CALL | PERF_SAMPLE_BRANCH_CALL,
        [PERF_BR_IND_CALL] = PERF_SAMPLE_BRANCH_ANY_CALL | PERF_SAMPLE_BRANCH_IND_CALL,
        [PERF_BR_RET] = PERF_SAMPLE_BRANCH_ANY_RETURN,
    };
    if (filter & (kinds[end->type] | PERF_SAMPLE_BRANCH_ANY))
        vector_push(&trace->branches, {.from = end->address,
                                       .to = target,
                                       .type = end->type,
                                       .privilege = PERF_BR_PRIV_USER});
}

/* Adds the branches that need no data, and awaits the first that does. False if none comes. */
static bool look_ahead(struct branch_trace *trace, const struct trace_stop *stop, uint64_t address)
{
    for (int runs = 0; address && runs < MOST_RUNS_UNSTOPPED; runs++) {
        trace->awaited = end_of_run(stop, address);
        if (trace->awaited.type != PERF_BR_CALL && trace->awaited.type != PERF_BR_UNCOND)
            return true;
        address = trace->awaited.target;
        add_branch(trace, stop->follower->filter, &trace->awaited, address);
    }
    return false;
}

/* For a thread at the awaited branch. */
static bool look_past(struct branch_trace *trace, const struct trace_stop *stop)
{
    bool is_taken;
    uint64_t next = code_flow_decide(stop->tracee, stop->registers, &trace->awaited, &is_taken);
    if (next && is_taken)
        add_branch(trace, stop->follower->filter, &trace->awaited, next);
    return look_ahead(trace, stop, next);
}

/* A thread that was stopped in a restartable sequence goes on at its abort handler instead. */
static bool is_in_rseq(const struct branch_trace *trace, const struct trace_stop *stop)
{
    uint64_t current = 0;
    struct rseq_cs section;
    int tid = stop->tracee->tid;
    if (trace->rseq_area)
        task_read_memory(tid, trace->rseq_area + offsetof(struct rseq, rseq_cs), &current,
                         sizeof(current));
    return current &&
           task_read_memory(tid, current, &section, sizeof(section)) == sizeof(section) &&
           stop->registers->ip - section.start_ip < section.post_commit_offset;
}

static bool await(struct branch_trace *trace, const struct trace_stop *stop)
{
    bool is_set = trace->is_active && trace->awaited.address == stop->registers->ip;
    if (is_set || tracee_set_only_breakpoint(stop->tracee, trace->awaited.address))
        return true;
    if (errno != ESRCH && errno != EINVAL) /* the thread has gone, or is about to crash */
        stop->follower->refusal = errno;
    return false;
}

static void set_signal_mask(const struct tracee *tracee, uint64_t mask)
{
    tracee_request(tracee, PTRACE_SETSIGMASK, sizeof(mask), (uintptr_t)&mask);
}

void branch_trace_begin(struct branch_trace *trace, const struct trace_stop *stop)
{
    struct tracee *tracee = stop->tracee;
    struct __ptrace_rseq_configuration rseq = {0};
    tracee_request(tracee, PTRACE_GET_RSEQ_CONFIGURATION, sizeof(rseq), (uintptr_t)&rseq);
    trace->rseq_area = rseq.rseq_abi_pointer;
    trace->branches.count = trace->stops = 0;
    /* Time in a system call says nothing about how often the code after it runs. */
    if (stop->registers->call >= 0 || stop->registers->is_32bit || is_in_rseq(trace, stop))
        return;
    trace->awaited = end_of_run(stop, stop->registers->ip);
    bool is_at_branch = trace->awaited.address == stop->registers->ip;
    trace->is_active =
        (is_at_branch ? look_past(trace, stop) : look_ahead(trace, stop, stop->registers->ip)) &&
        await(trace, stop);
    if (!trace->is_active) {
        trace->branches.count = 0;
        return;
    }
    if (is_at_branch)
        tracee_skip_breakpoint_once(tracee, stop->registers);
    /* Were it blocked, the kernel would unblock it for good, and drop its handler. The program
     * cannot see this change, since a trace has no system call or signal handler. */
    tracee_request(tracee, PTRACE_GETSIGMASK, sizeof(uint64_t), (uintptr_t)&trace->own_signal_mask);
    if (trace->own_signal_mask & TRAP_BIT)
        set_signal_mask(tracee, trace->own_signal_mask & ~TRAP_BIT);
}

static void end_with(struct branch_trace *trace, struct tracee *tracee, size_t branch_count)
{
    trace->branches.count = branch_count;
    trace->is_active = false;
    tracee_set_breakpoints(tracee, (uint64_t[BREAKPOINT_COUNT]){0});
    if (trace->own_signal_mask & TRAP_BIT)
        set_signal_mask(tracee, trace->own_signal_mask);
}

void branch_trace_continue(struct branch_trace *trace, const struct trace_stop *stop)
{
    /* Arriving here is the proof that the thread took the branches so far. */
    size_t taken = trace->branches.count;
    if (stop->registers->ip != trace->awaited.address)
        end_with(trace, stop->tracee, 0);
    else if (taken >= WANTED_BRANCHES || ++trace->stops >= MOST_STOPS || stop->tracee->is_leaving ||
             is_in_rseq(trace, stop) || !look_past(trace, stop) || !await(trace, stop))
        end_with(trace, stop->tracee, taken);
}

void branch_trace_cancel(struct branch_trace *trace, struct tracee *tracee)
{
    if (trace->is_active)
        end_with(trace, tracee, 0);
}
