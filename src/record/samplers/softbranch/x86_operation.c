#if defined(__x86_64__) && WITH_DISASSEMBLERS

#include "record/samplers/softbranch/x86_operation.h"

#include "base/alloc.h"

#define NAME(mnemonic) ZYDIS_MNEMONIC_##mnemonic

static bool is_vector(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
           operand->reg.value >= ZYDIS_REGISTER_XMM0 && operand->reg.value <= ZYDIS_REGISTER_ZMM31;
}

/* Between a vector register and memory or a general register. */
static bool crosses_units(const struct x86_decoded *decoded)
{
    unsigned count = decoded->instruction.operand_count_visible;
    return count && is_vector(&decoded->operands[0]) != is_vector(&decoded->operands[count - 1]);
}

/* Typical of recent Intel and AMD cores. */
static uint8_t cycles_of(const struct x86_decoded *decoded)
{
    const ZydisDecodedInstruction *instruction = &decoded->instruction;
#define BOTH(mnemonic, cycles) [NAME(mnemonic)] = (cycles), [NAME(V##mnemonic)] = (cycles)
    static const uint8_t slow[ZYDIS_MNEMONIC_MAX_VALUE + 1] = {
        [NAME(DIV)] = 14,    [NAME(IDIV)] = 14, [NAME(MUL)] = 3,    [NAME(IMUL)] = 3,
        [NAME(MULX)] = 3,    [NAME(CRC32)] = 3, [NAME(PAUSE)] = 60, [NAME(RDTSC)] = 30,
        [NAME(MFENCE)] = 30, [NAME(FDIV)] = 16, [NAME(FDIVP)] = 16, [NAME(FSQRT)] = 20,
        BOTH(DIVSS, 14),     BOTH(DIVSD, 14),   BOTH(DIVPS, 14),    BOTH(DIVPD, 14),
        BOTH(SQRTSS, 14),    BOTH(SQRTSD, 19),  BOTH(SQRTPS, 14),   BOTH(SQRTPD, 19)};
    ZydisInstructionCategory category = instruction->meta.category;
    ZydisElementType type = decoded->operands[0].element_type;
    if (slow[instruction->mnemonic])
        return slow[instruction->mnemonic];
    if (instruction->attributes & ZYDIS_ATTRIB_HAS_LOCK)
        return 15;
    if (category == ZYDIS_CATEGORY_DATAXFER)
        return crosses_units(decoded) ? 3 : 0;
    if (category == ZYDIS_CATEGORY_CONVERT && crosses_units(decoded))
        return 6;
    bool is_float = type >= ZYDIS_ELEMENT_TYPE_FLOAT16 && type <= ZYDIS_ELEMENT_TYPE_FLOAT80;
    return (is_float && category != ZYDIS_CATEGORY_LOGICAL_FP) || category == ZYDIS_CATEGORY_AES
               ? 3
               : 1;
}

static uint64_t bit_of(unsigned number)
{
    return number == X86_NO_REGISTER ? 0 : X86_BIT(number);
}

static void describe_memory(const ZydisDecodedOperand *operand, struct x86_operation *operation)
{
    const ZydisDecodedOperandMem *memory = &operand->mem;
    bool is_accessed = memory->type != ZYDIS_MEMOP_TYPE_AGEN;
    operation->origin = memory->base == ZYDIS_REGISTER_RIP || memory->base == ZYDIS_REGISTER_EIP
                            ? X86_FROM_NEXT
                        : is_accessed && memory->segment == ZYDIS_REGISTER_FS ? X86_FROM_FS
                        : is_accessed && memory->segment == ZYDIS_REGISTER_GS ? X86_FROM_GS
                                                                              : X86_FROM_ZERO;
    operation->base = (uint8_t)x86_register_number(memory->base);
    operation->index = (uint8_t)x86_register_number(memory->index);
    operation->scale = memory->scale;
    operation->displacement = memory->disp.value;
    operation->memory_size = is_accessed ? (uint8_t)(operand->size / 8) : 0;
    operation->stores = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
    operation->loads = is_accessed && operand->actions != ZYDIS_OPERAND_ACTION_WRITE;
    operation->inputs |= bit_of(operation->base) | bit_of(operation->index);
}

static void describe_operands(const struct x86_decoded *decoded, struct x86_operation *operation)
{
    for (unsigned i = decoded->instruction.operand_count; i-- > 0;) {
        const ZydisDecodedOperand *operand = &decoded->operands[i];
        bool is_hidden = operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN;
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
            unsigned number = x86_register_number(operand->reg.value);
            /* The processor keeps track of pushes and calls without waiting. */
            uint64_t bit = is_hidden && number == X86_RSP ? 0 : bit_of(number);
            operation->inputs |= operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ ? bit : 0;
            operation->outputs |= operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ? bit : 0;
            operation->source = X86_IN_REGISTER;
            operation->named = (uint8_t)number;
        } else if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
            operation->source = operand->imm.is_relative ? X86_IN_DISTANCE : X86_IN_NUMBER;
            operation->number = operand->imm.value.s;
        } else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && !is_hidden) {
            operation->source = X86_IN_MEMORY;
            describe_memory(operand, operation);
        }
    }
}

static bool clears_its_register(const struct x86_decoded *decoded)
{
    ZydisMnemonic name = decoded->instruction.mnemonic;
    return (name == NAME(XOR) || name == NAME(PXOR) || name == NAME(XORPS)) &&
           decoded->operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
           decoded->operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
           decoded->operands[0].reg.value == decoded->operands[1].reg.value;
}

static bool tests_bit_in_memory(const struct x86_decoded *decoded)
{
    ZydisMnemonic name = decoded->instruction.mnemonic;
    return name >= NAME(BT) && name <= NAME(BTS) &&
           decoded->operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY &&
           decoded->operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER;
}

static enum x86_action conditional_action(const ZydisDecodedInstruction *instruction,
                                          struct x86_operation *operation)
{
    if (instruction->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY) /* Xeon Phi's, on a mask */
        return X86_UNFOLLOWED;
    if (instruction->mnemonic == NAME(JRCXZ))
        operation->condition = X86_IF_RCX_IS_ZERO;
    else if (instruction->mnemonic == NAME(LOOP) && !operation->has_short_address)
        operation->condition = X86_IF_RCX_COUNTS_ON;
    else if (instruction->opcode >> 4 == 7 || instruction->opcode >> 4 == 8)
        operation->condition = instruction->opcode & 15;
    else
        return X86_UNFOLLOWED;
    return X86_JUMP_IF;
}

static enum x86_action string_action(const ZydisDecodedInstruction *instruction,
                                     struct x86_operation *operation)
{
    enum { MOVS = 0xa4, STOS = 0xaa };
    operation->memory_size = instruction->operand_width / 8;
    operation->repeats = instruction->attributes & ZYDIS_ATTRIB_HAS_REP;
    if (operation->has_short_address ||
        instruction->attributes & (ZYDIS_ATTRIB_HAS_SEGMENT | ZYDIS_ATTRIB_HAS_REPNE))
        return X86_UNFOLLOWED;
    return (instruction->opcode & ~1) == MOVS   ? X86_COPY_STRING
           : (instruction->opcode & ~1) == STOS ? X86_FILL_STRING
                                                : X86_UNFOLLOWED;
}

/* For those that move a whole word between the stack, the instruction pointer and an operand. */
static enum x86_action if_plain(const ZydisDecodedInstruction *instruction,
                                const struct x86_operation *operation, enum x86_action action)
{
    bool is_plain = instruction->operand_width == 64 &&
                    instruction->meta.branch_type != ZYDIS_BRANCH_TYPE_FAR &&
                    (operation->source != X86_IN_REGISTER || operation->named < X86_FIRST_VECTOR ||
                     !instruction->operand_count_visible);
    return is_plain ? action : X86_UNFOLLOWED;
}

static enum x86_action action_of(const ZydisDecodedInstruction *instruction,
                                 struct x86_operation *operation)
{
    /* Intel and AMD disagree on these two. */
    if ((instruction->meta.branch_type && instruction->attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE &&
         !instruction->raw.rex.W) ||
        (instruction->mnemonic == NAME(PAUSE) && instruction->raw.rex.B))
        return X86_UNFOLLOWED;
    switch (instruction->mnemonic) {
    case NAME(NOP):
    case NAME(ENDBR64):
    case NAME(PAUSE):
    case NAME(LFENCE):
    case NAME(SFENCE):
    case NAME(MFENCE):
        return X86_NOTHING;
    case NAME(VZEROUPPER):
    case NAME(VZEROALL):
        operation->number = instruction->mnemonic == NAME(VZEROALL) ? 0 : 16;
        return X86_CLEAR_VECTORS;
    case NAME(LEA):
        return instruction->operand_width == 16 ? X86_UNFOLLOWED : X86_LOAD_ADDRESS;
    case NAME(PUSH):
        return if_plain(instruction, operation, X86_PUSH);
    case NAME(POP):
        return if_plain(instruction, operation, X86_POP);
    case NAME(LEAVE):
        return if_plain(instruction, operation, X86_LEAVE);
    case NAME(JMP):
        return if_plain(instruction, operation, X86_JUMP);
    case NAME(CALL):
        return if_plain(instruction, operation, X86_CALL);
    case NAME(RET):
        return if_plain(instruction, operation, X86_RETURN);
    default:
        break;
    }
    switch (instruction->meta.category) {
    case ZYDIS_CATEGORY_PREFETCH:
        return X86_NOTHING;
    case ZYDIS_CATEGORY_COND_BR:
        return conditional_action(instruction, operation);
    case ZYDIS_CATEGORY_STRINGOP:
        return string_action(instruction, operation);
    default:
        return X86_COMPUTE;
    }
}

void x86_operation_make(struct x86_stubs *stubs, const struct x86_decoded *decoded,
                        struct x86_operation *operation)
{
    const ZydisDecodedInstruction *instruction = &decoded->instruction;
    *operation = (struct x86_operation){.size = instruction->length,
                                        .cycles = cycles_of(decoded),
                                        .has_short_address = instruction->address_width == 32,
                                        .has_short_result = instruction->operand_width == 32};
    describe_operands(decoded, operation);
    if (clears_its_register(decoded))
        operation->inputs = 0;
    operation->action = action_of(instruction, operation);
    if (operation->action != X86_COMPUTE)
        return;
    operation->stub = x86_stub_make(stubs, decoded);
    operation->action = !operation->stub               ? X86_UNFOLLOWED
                        : tests_bit_in_memory(decoded) ? X86_TEST_BIT
                                                       : X86_COMPUTE;
    /* A masked store keeps some of what was there. */
    operation->loads |=
        operation->stores && (instruction->meta.category != ZYDIS_CATEGORY_DATAXFER ||
                              instruction->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX);
    operation->may_lock =
        operation->stores && (instruction->mnemonic == NAME(XCHG) ||
                              (instruction->attributes & ZYDIS_ATTRIB_HAS_LOCK &&
                               instruction->meta.category != ZYDIS_CATEGORY_BINARY &&
                               instruction->meta.category != ZYDIS_CATEGORY_LOGICAL));
}

#endif
