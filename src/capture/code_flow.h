/* Where a thread will go next. This is all that following branches knows about the processor. */
#pragma once

#include "capture/tracee.h"
#include "object/instruction.h"

/* The instruction that ends a straight run of code. */
struct run_end {
    uint64_t address, target; /* no target if it depends on data */
    uint8_t type;             /* PERF_BR_UNKNOWN if it cannot be followed, as with a system call */
    uint8_t size;
    uint8_t bytes[15];
};

struct error *code_flow_open_decoder(struct decoder **decoder);
struct run_end code_flow_scan(struct decoder *decoder, const struct tracee *tracee, uint64_t start);
/* For a thread that is stopped at the branch: where it goes, or 0 if that is not known. */
uint64_t code_flow_decide(const struct tracee *tracee, const struct thread_registers *registers,
                          const struct run_end *branch, bool *is_taken);
