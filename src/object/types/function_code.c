#include "object/types/function_code.h"

/* The kernel's largest functions have a tenth of this. */
enum { STEP_LIMIT = 200000 };

struct code_step *function_code_at(const function_code *code, uint64_t address)
{
    size_t rank = vector_rank(code, address, address);
    struct code_step *step = rank ? &code->items[rank - 1] : NULL;
    return step && address - step->address < step->size ? step : NULL;
}

static void decode_span(function_code *code, const struct elf_file *file, struct decoder *decoder,
                        struct dwarf_span span)
{
    /* x86-64: rax, rdx, rcx, rsi, rdi and r8 to r11. arm64: x0 to x18 and x30. */
    uint32_t callers_save = file->machine == EM_AARCH64 ? 0x4007ffff : 0xf37;
    struct cursor rest = cursor_over(elf_file_bytes_at(file, span.start), false);
    for (uint64_t at = span.start;
         at < span.end && cursor_left(&rest) && code->count < STEP_LIMIT;) {
        struct bytes bytes = {rest.at, cursor_left(&rest)};
        struct instruction instruction;
        decoder_read(decoder, bytes, at, &instruction);
        struct code_step step = {.address = at,
                                 .size = instruction.size,
                                 .flow = instruction.flow,
                                 .effect = decoder_effect(decoder, bytes, at),
                                 .target =
                                     instruction.has_target ? instruction.target : UINT64_MAX};
        if (step.flow == FLOW_CALL)
            step.effect.written = callers_save;
        vector_push(code, step);
        cursor_take(&rest, step.size);
        at += step.size;
    }
}

static void relocate(struct code_step *step, const struct elf_symbols *symbols,
                     const GElf_Rela *relocation, uint64_t place)
{
    GElf_Sym symbol;
    const char *name = elf_symbols_get(symbols, GELF_R_SYM(relocation->r_info), &symbol);
    uint64_t type = GELF_R_TYPE(relocation->r_info), addend = (uint64_t)relocation->r_addend;
    if (symbols->file->machine == EM_X86_64 && (type == R_X86_64_PC32 || type == R_X86_64_PLT32))
        addend += step->address + step->size - place;
    uint64_t address = symbol.st_shndx == SHN_UNDEF ? UINT64_MAX : symbol.st_value + addend;
    if (symbol.st_shndx == SHN_UNDEF && !addend)
        step->symbol = name;
    struct memory_operand *memory = &step->effect.memory;
    if (step->target != UINT64_MAX) {
        step->target = address;
    } else if (step->effect.kind == EFFECT_COPY) {
        step->effect.kind = EFFECT_OTHER;
    } else if (memory->size) {
        /* The bytes hold no displacement yet, and any register only helps to reach the symbol. */
        memory->displacement = address;
        memory->index =
            symbols->file->machine == EM_X86_64 ? MIN(memory->base, memory->index) : NO_REGISTER;
        memory->base = NO_REGISTER;
    }
}

static void apply_relocations(function_code *code, const struct elf_file *file)
{
    vector_each(table, &file->sections) {
        const GElf_Shdr *header = &table->header;
        if (header->sh_type != SHT_RELA ||
            MAX(header->sh_info, header->sh_link) >= file->sections.count ||
            !elf_section_holds_code(&file->sections.items[header->sh_info]))
            continue;
        struct elf_symbols symbols = elf_file_symbols(file, &file->sections.items[header->sh_link]);
        for (struct cursor entries = cursor_over(elf_section_content(file, table), false);
             cursor_left(&entries);) {
            GElf_Rela relocation = elf_read_relocation(file, &entries, true);
            uint64_t place =
                file->sections.items[header->sh_info].header.sh_addr + relocation.r_offset;
            struct code_step *step = function_code_at(code, place);
            if (step)
                relocate(step, &symbols, &relocation, place);
        }
    }
}

/* arm64 reaches a variable in two steps, of which the first gets its page. */
static void join_pages(function_code *code)
{
    enum { PAGE = 4096, REACH = 32 };
    vector_each(step, code) {
        struct memory_operand *memory = &step->effect.memory;
        if (step->effect.kind != EFFECT_LOAD || memory->index != NO_REGISTER)
            continue;
        for (const struct code_step *at = step;
             at->is_fallen_into && !at->first_jump && step - at < REACH;) {
            if (!((--at)->effect.written & register_bit(memory->base)))
                continue;
            if (at->effect.kind == EFFECT_PAGE) {
                memory->displacement += at->address / PAGE * PAGE + at->effect.addend;
                memory->base = NO_REGISTER;
            }
            break;
        }
    }
}

static void name_targets(function_code *code, const struct kernel_symbols *symbols)
{
    vector_each(step, code) {
        const struct memory_operand *memory = &step->effect.memory;
        bool is_absolute = memory->size && memory->base == NO_REGISTER;
        const struct kernel_symbol *symbol =
            kernel_symbols_at(symbols, is_absolute ? memory->displacement : step->target);
        if (symbol)
            step->symbol = symbol->name;
    }
}

static void link_steps(function_code *code)
{
    vector_each(step, code) {
        struct code_step *target = function_code_at(code, step->target);
        if (target && step->flow != FLOW_CALL) {
            step->next_jump = target->first_jump;
            target->first_jump = (uint32_t)(step - code->items) + 1;
        }
    }
    for (size_t i = 1; i < code->count; i++) {
        const struct code_step *before = &code->items[i - 1];
        bool is_padding =
            before->effect.kind == EFFECT_FILLER && !before->is_fallen_into && !before->first_jump;
        code->items[i].is_fallen_into = before->address + before->size == code->items[i].address &&
                                        before->flow != FLOW_JUMP && before->flow != FLOW_RETURN &&
                                        !is_padding;
    }
}

void function_code_read(function_code *code, const struct elf_file *file,
                        const struct kernel_symbols *symbols, struct decoder *decoder,
                        dwarf_spans *spans)
{
    dwarf_spans_sort(spans);
    vector_each(span, spans)
        decode_span(code, file, decoder, *span);
    if (file->type == ET_REL)
        apply_relocations(code, file);
    link_steps(code);
    if (file->type != ET_REL && file->machine == EM_AARCH64)
        join_pages(code);
    name_targets(code, symbols);
}
