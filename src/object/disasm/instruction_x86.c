#include "base/text.h"
#include "object/disasm/instruction_set.h"
#include "os/library.h"

#include <Zydis/Zydis.h>
#include <elf.h>
#include <stdio.h>

_Static_assert(ZYDIS_VERSION_MAJOR(ZYDIS_VERSION) == 4, "written for Zydis 4");

#define FUNCTIONS(each)                                                          \
    each(ZydisDecoderInit) each(ZydisDecoderDecodeFull) each(ZydisFormatterInit) \
        each(ZydisFormatterSetProperty) each(ZydisFormatterFormatInstruction)    \
            each(ZydisCalcAbsoluteAddress) each(ZydisRegisterGetLargestEnclosing)
DEFINE_LIBRARY(calls, ZYDIS_SONAME, "zydis", FUNCTIONS);

struct zydis {
    ZydisDecoder decoder;
    ZydisFormatter formatter;
    enum instruction_syntax syntax;
};

static struct error *open_zydis(uint16_t machine, enum instruction_syntax syntax, void **state)
{
    static const struct {
        ZydisFormatterProperty property;
        ZyanUPointer value;
    } style[] = {
        {ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE},
        {ZYDIS_FORMATTER_PROP_FORCE_RELATIVE_RIPREL, ZYAN_TRUE},
        {ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE, ZYDIS_PADDING_DISABLED},
        {ZYDIS_FORMATTER_PROP_ADDR_PADDING_RELATIVE, ZYDIS_PADDING_DISABLED},
        {ZYDIS_FORMATTER_PROP_DISP_PADDING, ZYDIS_PADDING_DISABLED},
        {ZYDIS_FORMATTER_PROP_IMM_PADDING, ZYDIS_PADDING_DISABLED},
    };
    TRY(library_load(&calls_library));
    struct zydis zydis = {.syntax = syntax};
    bool is_64bit = machine == EM_X86_64;
    if (ZYAN_FAILED(calls.ZydisDecoderInit(
            &zydis.decoder, is_64bit ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LEGACY_32,
            is_64bit ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32)) ||
        ZYAN_FAILED(calls.ZydisFormatterInit(&zydis.formatter, syntax == SYNTAX_INTEL
                                                                   ? ZYDIS_FORMATTER_STYLE_INTEL
                                                                   : ZYDIS_FORMATTER_STYLE_ATT)))
        return error_new(ERROR_UNSUPPORTED, "%s refuses this kind of code", ZYDIS_SONAME);
    for (size_t i = 0; i < ARRAY_SIZE(style); i++)
        calls.ZydisFormatterSetProperty(&zydis.formatter, style[i].property, style[i].value);
    *state = xmemdup(&zydis, sizeof(zydis));
    return NULL;
}

static enum instruction_flow flow_of(const ZydisDecodedInstruction *decoded)
{
    switch (decoded->meta.category) {
    case ZYDIS_CATEGORY_UNCOND_BR:
        return FLOW_JUMP;
    case ZYDIS_CATEGORY_COND_BR:
        return FLOW_CONDITIONAL_JUMP;
    case ZYDIS_CATEGORY_CALL:
        return FLOW_CALL;
    case ZYDIS_CATEGORY_RET:
        return FLOW_RETURN;
    case ZYDIS_CATEGORY_SYSCALL:
        return FLOW_SYSTEM_CALL;
    default:
        return FLOW_NEXT;
    }
}

static void replace_text(struct instruction *out, size_t at, size_t length, const char *text)
{
    char old[sizeof(out->text)];
    memcpy(old, out->text, sizeof(old));
    snprintf(out->text + at, sizeof(out->text) - at, "%s%s", text, old + at + length);
}

/* As compilers and objdump spell conditions: "ja" rather than "jnbe". */
static void respell_condition(struct instruction *out)
{
    static const char *const stems[] = {"j", "set", "cmov"};
    static const char *const conditions[][2] = {{"z ", "e "},   {"nz ", "ne "}, {"nb ", "ae "},
                                                {"nbe ", "a "}, {"nl ", "ge "}, {"nle ", "g "}};
    for (size_t i = 0; i < ARRAY_SIZE(stems); i++)
        for (size_t j = 0; text_starts(out->text, stems[i]) && j < ARRAY_SIZE(conditions); j++)
            if (text_starts(out->text + strlen(stems[i]), conditions[j][0]))
                replace_text(out, strlen(stems[i]), strlen(conditions[j][0]), conditions[j][1]);
}

/* Zydis 4.0 leaves out the star that AT&T syntax puts before an indirect target. */
static void mark_indirect(struct instruction *out)
{
    const char *space = strrchr(out->text, ' ');
    if ((out->flow == FLOW_JUMP || out->flow == FLOW_CALL) && !out->has_target && space &&
        !strpbrk(out->text, "*$"))
        replace_text(out, (size_t)(space + 1 - out->text), 0, "*");
}

static bool read_zydis(void *state, struct bytes code, struct instruction *out)
{
    const struct zydis *zydis = state;
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    if (ZYAN_FAILED(calls.ZydisDecoderDecodeFull(&zydis->decoder, code.data, code.size, &decoded,
                                                 operands)) ||
        ZYAN_FAILED(calls.ZydisFormatterFormatInstruction(&zydis->formatter, &decoded, operands,
                                                          decoded.operand_count_visible, out->text,
                                                          sizeof(out->text), out->address, NULL)))
        return false;
    out->size = decoded.length;
    out->flow = flow_of(&decoded);
    for (const ZydisDecodedOperand *operand = operands;
         operand < operands + decoded.operand_count_visible; operand++) {
        if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operand->imm.is_relative)
            out->has_target = ZYAN_SUCCESS(
                calls.ZydisCalcAbsoluteAddress(&decoded, operand, out->address, &out->target));
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == ZYDIS_REGISTER_RIP)
            out->has_memory = ZYAN_SUCCESS(
                calls.ZydisCalcAbsoluteAddress(&decoded, operand, out->address, &out->memory));
    }
    respell_condition(out);
    if (zydis->syntax != SYNTAX_INTEL)
        mark_indirect(out);
    return true;
}

static uint8_t dwarf_number(const struct zydis *zydis, ZydisRegister whole)
{
    static const uint8_t numbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    if (zydis->decoder.machine_mode != ZYDIS_MACHINE_MODE_LONG_64)
        return whole >= ZYDIS_REGISTER_EAX && whole <= ZYDIS_REGISTER_EDI
                   ? (uint8_t)(whole - ZYDIS_REGISTER_EAX)
                   : NO_REGISTER;
    return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15
               ? numbers[whole - ZYDIS_REGISTER_RAX]
               : NO_REGISTER;
}

static uint8_t whole_register(const struct zydis *zydis, const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? dwarf_number(zydis, operand->reg.value)
                                                        : NO_REGISTER;
}

static struct memory_operand memory_of(const struct zydis *zydis,
                                       const ZydisDecodedOperand *operand, uint64_t next_address)
{
    ZydisRegister segment = operand->mem.segment;
    bool is_per_cpu = segment == ZYDIS_REGISTER_GS || segment == ZYDIS_REGISTER_FS;
    return (struct memory_operand){
        .base = dwarf_number(zydis, operand->mem.base),
        .index = dwarf_number(zydis, operand->mem.index),
        .size = operand->mem.type == ZYDIS_MEMOP_TYPE_MEM && !is_per_cpu ? operand->size / 8 : 0,
        .is_write = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE,
        .displacement = (uint64_t)operand->mem.disp.value +
                        (operand->mem.base == ZYDIS_REGISTER_RIP ? next_address : 0),
    };
}

/* For an instruction with two operands. */
static void classify(const struct zydis *zydis, const ZydisDecodedInstruction *decoded,
                     const ZydisDecodedOperand *operands, struct effect *effect)
{
    ZydisMnemonic mnemonic = decoded->mnemonic;
    uint8_t to = whole_register(zydis, &operands[0]), from = whole_register(zydis, &operands[1]);
    bool has_constant = operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    uint64_t constant = has_constant ? operands[1].imm.value.u : 0;
    effect->target = effect->source = to;
    if (mnemonic == ZYDIS_MNEMONIC_MOV && effect->memory.size == decoded->stack_width / 8) {
        effect->kind = effect->memory.is_write ? EFFECT_STORE : EFFECT_LOAD;
        effect->target = effect->memory.is_write ? from : to;
    } else if (mnemonic == ZYDIS_MNEMONIC_MOV && from != NO_REGISTER) {
        effect->kind = EFFECT_COPY;
        effect->source = from;
    } else if (mnemonic == ZYDIS_MNEMONIC_LEA && effect->memory.base != NO_REGISTER &&
               effect->memory.index == NO_REGISTER) {
        effect->kind = EFFECT_COPY;
        effect->source = effect->memory.base;
        effect->addend = effect->memory.displacement;
    } else if (has_constant && (mnemonic == ZYDIS_MNEMONIC_ADD || mnemonic == ZYDIS_MNEMONIC_SUB)) {
        effect->kind = EFFECT_COPY;
        effect->addend = mnemonic == ZYDIS_MNEMONIC_ADD ? constant : -constant;
    } else if (mnemonic == ZYDIS_MNEMONIC_SHR && constant == 3) {
        effect->kind = EFFECT_SHADOW;
    }
}

/* EFFECT_OTHER for an instruction whose kind depends on its operands. */
static enum effect_kind kind_of(ZydisMnemonic mnemonic)
{
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_NOP:
    case ZYDIS_MNEMONIC_INT3:
        return EFFECT_FILLER;
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_PUSHFD:
    case ZYDIS_MNEMONIC_PUSHFQ:
        return EFFECT_PUSH;
    case ZYDIS_MNEMONIC_POP:
    case ZYDIS_MNEMONIC_POPFD:
    case ZYDIS_MNEMONIC_POPFQ:
        return EFFECT_POP;
    case ZYDIS_MNEMONIC_LEAVE:
        return EFFECT_LEAVE;
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
        return EFFECT_TRAP;
    default:
        return EFFECT_OTHER;
    }
}

static void note_input(const struct zydis *zydis, const ZydisDecodedOperand *operand,
                       struct effect *effect)
{
    bool is_address =
        operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN;
    /* A conditional move may leave its target as it was. */
    bool is_read =
        operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
        operand->actions & (ZYDIS_OPERAND_ACTION_MASK_READ | ZYDIS_OPERAND_ACTION_CONDWRITE);
    if (is_address || is_read)
        effect->read |= register_bit(
            dwarf_number(zydis, calls.ZydisRegisterGetLargestEnclosing(
                                    zydis->decoder.machine_mode,
                                    is_address ? operand->mem.base : operand->reg.value)));
    if (is_address || operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        effect->has_immediate = true;
        effect->immediate = is_address ? (uint64_t)operand->mem.disp.value : operand->imm.value.u;
    }
}

static bool read_effect(void *state, struct bytes code, uint64_t address, struct effect *effect)
{
    const struct zydis *zydis = state;
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    if (ZYAN_FAILED(calls.ZydisDecoderDecodeFull(&zydis->decoder, code.data, code.size, &decoded,
                                                 operands)))
        return false;
    effect->size = decoded.length;
    effect->flow = flow_of(&decoded);
    effect->kind = kind_of(decoded.mnemonic);
    if (effect->kind == EFFECT_FILLER)
        return true;
    for (size_t i = 0; i < decoded.operand_count; i++) {
        const ZydisDecodedOperand *operand = &operands[i];
        note_input(zydis, operand, effect);
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
            (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            effect->written |= register_bit(
                dwarf_number(zydis, calls.ZydisRegisterGetLargestEnclosing(
                                        zydis->decoder.machine_mode, operand->reg.value)));
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && i < decoded.operand_count_visible)
            effect->memory = memory_of(zydis, operand, address + decoded.length);
        if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operand->imm.is_relative)
            effect->is_direct = ZYAN_SUCCESS(
                calls.ZydisCalcAbsoluteAddress(&decoded, operand, address, &effect->destination));
    }
    if (decoded.operand_count_visible == 2)
        classify(zydis, &decoded, operands, effect);
    else if (decoded.operand_count_visible &&
             (effect->kind == EFFECT_PUSH || effect->kind == EFFECT_POP))
        effect->target = whole_register(zydis, &operands[0]);
    return true;
}

const struct instruction_set x86_instructions = {1, open_zydis, read_zydis, free, read_effect};
