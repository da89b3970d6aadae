#include "capture/code_flow.h"

#include "capture/task_files.h"

#include <elf.h>

/* For x86-64, the only processor that the tracer runs on. */

enum { LONGEST_INSTRUCTION = 15, READ_AHEAD = 256 };
enum { REX_B = 1, REX_X = 2 };

struct opcode {
    const uint8_t *bytes;
    uint8_t rex;
    bool has_odd_addressing; /* through FS or GS, or with 16 or 32 bits */
};

struct error *code_flow_open_decoder(struct decoder **decoder)
{
    return decoder_open(EM_X86_64, SYNTAX_INTEL, decoder);
}

static struct opcode opcode_of(const uint8_t *bytes, size_t size)
{
    static const uint8_t prefixes[] = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf2, 0xf3};
    struct opcode opcode = {bytes, 0, false};
    for (; opcode.bytes < bytes + size - 1; opcode.bytes++) {
        uint8_t byte = *opcode.bytes;
        if (byte >> 4 != 4 && !memchr(prefixes, byte, sizeof(prefixes)))
            break;
        opcode.rex = byte >> 4 == 4 ? byte : 0;
        opcode.has_odd_addressing |= byte >= 0x64 && byte <= 0x67;
    }
    return opcode;
}

/* The processor's number for the condition; -1 for rare branches such as loop and xbegin. */
static int condition_of(struct opcode opcode)
{
    if (opcode.bytes[0] >> 4 == 7)
        return opcode.bytes[0] & 15;
    return opcode.bytes[0] == 0x0f && opcode.bytes[1] >> 4 == 8 ? opcode.bytes[1] & 15 : -1;
}

static uint8_t type_of(const struct instruction *instruction, struct opcode opcode)
{
    bool is_call = instruction->flow == FLOW_CALL;
    if (instruction->flow == FLOW_CONDITIONAL_JUMP)
        return condition_of(opcode) < 0 ? PERF_BR_UNKNOWN : PERF_BR_COND;
    if (instruction->flow == FLOW_RETURN)
        return (opcode.bytes[0] | 1) == 0xc3 ? PERF_BR_RET : PERF_BR_UNKNOWN;
    if (instruction->has_target)
        return is_call ? PERF_BR_CALL : PERF_BR_UNCOND;
    bool is_near = opcode.bytes[0] == 0xff && !(opcode.bytes[1] & 8);
    if (!is_near || opcode.has_odd_addressing)
        return PERF_BR_UNKNOWN;
    return is_call ? PERF_BR_IND_CALL : PERF_BR_IND;
}

static bool is_interrupt(struct opcode opcode)
{
    return (opcode.bytes[0] | 1) == 0xcd;
}

struct run_end code_flow_scan(struct decoder *decoder, const struct tracee *tracee, uint64_t start)
{
    uint8_t code[READ_AHEAD];
    struct bytes rest = {code, 0};
    for (uint64_t address = start;;) {
        if (rest.size < LONGEST_INSTRUCTION)
            rest = (struct bytes){code, task_read_memory(tracee->tid, address, code, sizeof(code))};
        struct instruction instruction;
        if (!decoder_read(decoder, rest, address, &instruction))
            return (struct run_end){.address = address};
        struct opcode opcode = opcode_of(rest.data, instruction.size);
        if (instruction.flow != FLOW_NEXT || is_interrupt(opcode)) {
            struct run_end end = {address, instruction.has_target ? instruction.target : 0,
                                  type_of(&instruction, opcode), .size = instruction.size};
            memcpy(end.bytes, rest.data, instruction.size);
            return end;
        }
        address += instruction.size;
        rest = (struct bytes){rest.data + instruction.size, rest.size - instruction.size};
    }
}

static bool holds(int condition, uint64_t flags)
{
    bool carry = flags & 1, parity = flags >> 2 & 1, zero = flags >> 6 & 1, sign = flags >> 7 & 1,
         overflow = flags >> 11 & 1;
    bool less = sign != overflow;
    bool even_conditions[] = {overflow, carry,  zero, carry || zero,
                              sign,     parity, less, less || zero};
    return even_conditions[condition / 2] != (condition & 1);
}

static uint64_t word_at(const struct tracee *tracee, uint64_t address)
{
    uint64_t word;
    return task_read_memory(tracee->tid, address, &word, sizeof(word)) == sizeof(word) ? word : 0;
}

/* Works out a ModRM operand. */
static uint64_t indirect_target(const struct tracee *tracee,
                                const struct thread_registers *registers,
                                const struct run_end *branch, struct opcode opcode)
{
    enum { REGISTER_MODE = 3, HAS_INDEX_BYTE = 4, NO_INDEX = 4, NO_BASE = 5 };
    struct cursor rest = {.at = opcode.bytes + 1, .end = branch->bytes + branch->size};
    unsigned form = cursor_u8(&rest), mode = form >> 6, base = form & 7;
    unsigned high_base = opcode.rex & REX_B ? 8 : 0;
    if (mode == REGISTER_MODE)
        return registers_numbered(registers, base | high_base);
    uint64_t address = 0;
    if (base == HAS_INDEX_BYTE) {
        unsigned scaled = cursor_u8(&rest),
                 index = (scaled >> 3 & 7) | (opcode.rex & REX_X ? 8 : 0);
        address = index == NO_INDEX ? 0 : registers_numbered(registers, index) << (scaled >> 6);
        base = scaled & 7;
    } else if (mode == 0 && base == NO_BASE) {
        address = branch->address + branch->size;
    }
    if (mode != 0 || base != NO_BASE)
        address += registers_numbered(registers, base | high_base);
    int64_t displacement = cursor_left(&rest) == 1 ? (int64_t)(cursor_u8(&rest) ^ 0x80) - 0x80
                                                   : (int32_t)cursor_u32(&rest);
    return word_at(tracee, address + (uint64_t)displacement);
}

uint64_t code_flow_decide(const struct tracee *tracee, const struct thread_registers *registers,
                          const struct run_end *branch, bool *is_taken)
{
    struct opcode opcode = opcode_of(branch->bytes, MAX(branch->size, 1));
    *is_taken = branch->type != PERF_BR_COND || holds(condition_of(opcode), registers->flags);
    switch (branch->type) {
    case PERF_BR_UNKNOWN:
        return 0;
    case PERF_BR_RET:
        return word_at(tracee, registers->sp);
    case PERF_BR_IND:
    case PERF_BR_IND_CALL:
        return indirect_target(tracee, registers, branch, opcode);
    default:
        return *is_taken ? branch->target : branch->address + branch->size;
    }
}
