/* One function's instructions, with the ways that lead to each. */
#pragma once

#include "object/disasm/instruction.h"
#include "object/dwarf/spans.h"
#include "object/elf/kernel_symbols.h"

struct code_step {
    uint64_t address;
    uint8_t size;
    enum instruction_flow flow;
    struct effect effect; /* a call writes every register that its callee may */
    uint64_t target;      /* of a direct jump or call; UINT64_MAX if it is in another file */
    const char *symbol;   /* what it calls, or the variable that it reads; NULL if not known */
    bool is_fallen_into;
    uint32_t first_jump, next_jump; /* a list of the steps that jump here, numbered from 1 */
};

typedef VECTOR(struct code_step) function_code;

/* `spans` are the function's parts. In a module, its relocations are taken into account. */
void function_code_read(function_code *code, const struct elf_file *file,
                        const struct kernel_symbols *symbols, struct decoder *decoder,
                        dwarf_spans *spans);
/* The step whose bytes hold the address, or NULL. */
struct code_step *function_code_at(const function_code *code, uint64_t address);
