/* Turns context switches into samples of the time that threads spend blocked or preempted. */
#pragma once

#include "base/map.h"
#include "os/clock.h"
#include "perfdata/records/sample.h"
#include "record/offcpu/preemptions.h"

/* Where no sample is taken at a switch, blocked threads are looked at this often or more. */
#define MAX_PEEK_INTERVAL (10 * NS_PER_MS)

/* A wait that was caught without registers, at a site that no peek has found yet. */
struct unmatched_wait {
    byte_vector stack; /* from the address `base` up */
    uint64_t base, ended_at, length, period;
};

struct wait {
    int32_t pid, tid;
    uint32_t cpu;
    enum thread_state state;
    bool has_exited;
    uint64_t stopped_at, written_until;
    wait_sites sites;
    uint32_t site; /* where a peek found this wait: an index + 1, or 0 */
    uint64_t peeked_at;
    struct unmatched_wait seen; /* the stack of this wait, if it fits no site */
    VECTOR(struct unmatched_wait) unmatched;
    struct wait_lengths lengths;
    u64_vector unplaced; /* the time of waits that have no site yet, by class of length */
    struct preemptions preemptions;

    int32_t creator; /* a tid; 0 after an exec */
    uint64_t started_at;
    struct {
        wait_sites sites;
        struct wait_lengths lengths;
    } last_child; /* of the tasks that it created, the last to end */

    /* Where it was last seen. */
    enum stack_source { STACK_NOT_KNOWN, STACK_OF_SWITCH, STACK_OF_PEEK, STACK_OF_LAST_RUN } source;
    struct frame own;
    struct stack stack;
};

/* The first four are set by its owner, and the rest zero. Everything comes in time order. */
struct waits {
    const struct event *blocked, *preempted;
    /* The sample has no thread yet, and neither it nor the stack is located. */
    void (*write)(void *context, struct sample *wait, struct stack *stack);
    void *context;

    bool is_approximate; /* no samples are taken at the switches */
    bool has_peeked;
    struct map numbers; /* by tid */
    VECTOR(struct wait) threads;
    size_t unmatched_bytes;
};

/* Takes switch, fork, exec and exit records, and ignores others. */
void waits_apply(struct waits *waits, const struct record *record, struct record_origin origin);
/* Takes the samples of EVENT_SWITCH and EVENT_PEEK and, if `is_approximate`, all others too. */
void waits_note_stack(struct waits *waits, const struct sample *sample);
/* Writes the part of every unfinished wait that lies before `time`. */
void waits_write_until(struct waits *waits, uint64_t time);
void waits_cleanup(struct waits *waits);

static inline bool record_is_switch(const struct record *record)
{
    return record->type == PERF_RECORD_SWITCH || record->type == PERF_RECORD_SWITCH_CPU_WIDE;
}

/* The state that a switch record leaves its thread in. */
static inline enum thread_state switch_state(const struct record *record)
{
    return !(record->misc & PERF_RECORD_MISC_SWITCH_OUT)        ? STATE_RUNNING
           : record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? STATE_PREEMPTED
                                                                : STATE_BLOCKED;
}
