/*
 * Runs a stopped thread's next instructions on a copy of its registers and memory. This is all that
 * following branches knows about the processor.
 */
#pragma once

#include "base/error.h"
#include "record/samplers/softbranch/memory_copy.h"
#include "record/tracer/tracee.h"

/* What one instruction did. */
struct emulated_step {
    uint64_t address, next;
    uint8_t branch_type; /* PERF_BR_UNKNOWN if it is no branch */
    bool is_taken;
    bool may_lock; /* an atomic exchange, as takes a lock */
    bool is_new;   /* it had to be decoded, which is slow */
    /* For estimating its time: */
    uint32_t cycles;              /* from its inputs to its results */
    uint64_t inputs, outputs;     /* a bit for each register */
    uint64_t loads_at, stores_at; /* 0 if it does not */
};

/*
 * Each processor's own emulator begins with this. A process can have one at a time: it catches the
 * faults of the instructions that it runs.
 */
struct emulator {
    /* `memory` is borrowed until the next start. False if the thread has gone, or is 32-bit. */
    bool (*start)(struct emulator *emulator, const struct tracee *tracee,
                  const struct thread_registers *registers, struct memory_copy *memory);
    /* False at an instruction that it cannot follow: a system call, a fault, or a rare one. */
    bool (*step)(struct emulator *emulator, struct emulated_step *step);
    void (*free)(struct emulator *emulator);
};

/* Opens the one for this machine. */
struct error *emulator_open(struct emulator **emulator);
struct error *x86_emulator_open(struct emulator **emulator);
struct error *arm64_emulator_open(struct emulator **emulator);
void emulator_free(struct emulator *emulator);
