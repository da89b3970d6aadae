/*
 * Lets the processor itself compute, so that every result and flag is exact. A stub loads the
 * registers that one instruction needs from an x86_state, runs it, and stores what it changed.
 *
 * No byte of the traced program is run. A stub is encoded afresh, only for an instruction that
 * does nothing but compute, and its one memory operand is always the state's `operand`.
 */
#pragma once

#include "record/samplers/softbranch/stub_memory.h"
#include "record/samplers/softbranch/x86_state.h"

#include <Zydis/Zydis.h>

struct x86_decoded {
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

struct x86_stubs;

struct error *x86_stubs_open(struct x86_stubs **stubs);
void x86_stubs_free(struct x86_stubs *stubs);
struct x86_state *x86_stubs_state(struct x86_stubs *stubs);

/* X86_NO_REGISTER for one that the state lacks, and for the instruction pointer. */
unsigned x86_register_number(ZydisRegister name);
/* NULL if the instruction may not be run. */
const void *x86_stub_make(struct x86_stubs *stubs, const struct x86_decoded *decoded);
bool x86_stubs_are_full(const struct x86_stubs *stubs);
void x86_stubs_clear(struct x86_stubs *stubs);
/* False if the instruction faulted. */
bool x86_stub_run(struct x86_stubs *stubs, const void *stub);
