/*
 * Call chains as perf.data holds them: addresses, leaf first, with PERF_CONTEXT_ markers between.
 * Sonde says two more things with markers that other readers pass over. An address right after a
 * marker is where a thread was interrupted, not a return address. And user markers after the last
 * user address say, by their number, why the stack is not whole.
 */
#pragma once

#include "perfdata/records/sample.h"
#include "process/machine.h"

/* The numbers are in recordings, so new causes go at the end. */
enum stack_end {
    STACK_WHOLE,
    STACK_DUMP_TOO_SMALL,
    STACK_UNWIND_FAILED, /* recordings of version 1 give this for every cause below */
    STACK_TOO_DEEP,
    STACK_USER_PART_MISSING, /* the kernel deferred it, and it is not in the recording */
    STACK_FILE_MISSING,
    STACK_NO_CFI, /* and the instructions do not show the caller */
    STACK_JIT_CODE,
    STACK_JIT_UNREAD,      /* its code could not be read */
    STACK_FRAME_TOO_LARGE, /* for any dump */
    STACK_PAGE_UNTOUCHED,  /* the dump ends there */
    STACK_PAGE_FAULT,      /* the stack's top page was being brought in */
    STACK_IN_EXEC,
    STACK_IN_EXIT,
    STACK_SIGNAL_STACK,
    STACK_GO_SWITCHED,
    STACK_SWITCHED,
    STACK_REGISTER_MISSING,
    STACK_WRONG_CFI,
    STACK_UNMAPPED,
    STACK_NO_DECODER,
    STACK_OTHER_ARCHITECTURE,
    STACK_NO_FRAME_POINTER, /* in a chain that the kernel followed */
    STACK_WAIT_TOO_DEEP,    /* for perf's record of waits */
    STACK_LBR_FULL,
    STACK_JAVA_CODE,
    STACK_KERNELS_CODE, /* in the process, and in no file that could be found */
    STACK_END_KINDS,
};

struct chain_frame {
    struct location location; /* for a caller, inside its call instruction */
    uint64_t address;         /* as recorded */
    bool is_caller, in_kernel;
};

typedef VECTOR(struct chain_frame) chain_frames;

static inline bool is_context_marker(uint64_t word)
{
    return word >= (uint64_t)PERF_CONTEXT_MAX;
}

static inline void chain_mark_end(u64_vector *chain, enum stack_end end)
{
    for (unsigned i = 0; i < end; i++)
        vector_push(chain, (uint64_t)PERF_CONTEXT_USER);
}

static inline struct cursor chain_cursor(const uint64_t *words, size_t count)
{
    return cursor_over((struct bytes){(const uint8_t *)words, count * sizeof(*words)}, false);
}

/* Where the sample itself was taken. */
struct chain_frame chain_own_frame(struct machine *machine, const struct thread *thread,
                                   const struct sample_record *sample);
/* Replaces `frames` with those of a chain, leaf first. */
enum stack_end chain_resolve(struct machine *machine, const struct thread *thread, uint64_t time,
                             struct cursor chain, chain_frames *frames);
