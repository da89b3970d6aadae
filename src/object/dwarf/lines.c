#include "object/dwarf/lines.h"

#include <dwarf.h>

/* The registers of the line program, and the sequence that it is building. */
struct line_state {
    uint64_t address;
    struct dwarf_row row;
    struct dwarf_sequence sequence;
    bool has_address, is_dropped;
};

struct line_reader {
    struct dwarf_lines *lines;
    const struct elf_file *elf;
    struct cursor program;
    struct line_state state;
    bool is_damaged;
};

static bool read_header(struct dwarf_lines *lines, const struct dwarf_unit *unit)
{
    struct line_program *header = &lines->program;
    struct dwarf_encoding encoding = unit->encoding;
    struct cursor section = dwarf_file_cursor(unit->file, DEBUG_LINE, header->offset);
    struct cursor *program = &header->opcodes;
    *program = dwarf_take_contribution(&section, &encoding.offset_size);
    uint16_t version = cursor_u16(program);
    if (version < 2 || version > 5)
        return false;
    encoding.version = version;
    if (version >= 5)
        cursor_take(program, 2); /* the sizes of addresses and segment selectors */
    struct cursor fields = cursor_split(program, cursor_uint(program, encoding.offset_size));
    header->instruction_size = cursor_u8(&fields);
    if (version >= 4)
        cursor_u8(&fields); /* operations per instruction, for VLIW machines */
    cursor_u8(&fields);     /* default_is_stmt */
    header->line_base = (int8_t)cursor_u8(&fields);
    header->line_range = cursor_u8(&fields);
    header->opcode_base = cursor_u8(&fields);
    header->operand_counts = cursor_take(&fields, header->opcode_base - UINT64_C(1));
    dwarf_paths_read(&lines->paths, unit, &fields, encoding);
    return !fields.failed && header->operand_counts && header->line_range;
}

static void start_sequence(struct line_reader *reader)
{
    reader->state = (struct line_state){
        .row = {.file = 1, .line = 1},
        .sequence.first_row = reader->lines->rows.count,
    };
}

static bool same_position(const struct dwarf_row *a, const struct dwarf_row *b)
{
    return a->line == b->line && a->file == b->file && a->discriminator == b->discriminator;
}

static inline __attribute__((always_inline)) void add_row(struct line_reader *reader)
{
    struct line_state *state = &reader->state;
    struct dwarf_lines *lines = reader->lines;
    struct dwarf_row row = state->row;
    state->row.discriminator = 0;
    if (!state->has_address || state->is_dropped)
        return;
    if (lines->rows.count == state->sequence.first_row) {
        state->sequence.start = state->address;
        state->sequence.opening_line = row.line;
        vector_push(&lines->rows, row);
        return;
    }
    uint64_t offset = state->address - state->sequence.start;
    struct dwarf_row *last = vector_last(&lines->rows);
    row.offset = offset;
    if (offset > UINT32_MAX || offset < last->offset)
        state->is_dropped = reader->is_damaged = true;
    else if (offset == last->offset)
        *last = row;
    else if (!same_position(last, &row))
        vector_push(&lines->rows, row);
}

static void end_sequence(struct line_reader *reader)
{
    struct dwarf_lines *lines = reader->lines;
    struct dwarf_sequence sequence = reader->state.sequence;
    sequence.end = reader->state.address;
    sequence.row_count = lines->rows.count - sequence.first_row;
    if (!reader->state.is_dropped && sequence.row_count && sequence.start < sequence.end)
        vector_push(&lines->sequences, sequence);
    else
        lines->rows.count = sequence.first_row;
    start_sequence(reader);
}

static void run_extended_opcode(struct line_reader *reader)
{
    struct line_state *state = &reader->state;
    struct cursor operands = cursor_split(&reader->program, cursor_uleb(&reader->program));
    switch (cursor_u8(&operands)) {
    case DW_LNE_end_sequence:
        end_sequence(reader);
        break;
    case DW_LNE_set_address:
        state->address = cursor_uint(&operands, cursor_left(&operands));
        /* Only the first address shows that code was removed: later ones can land in real code. */
        if (!state->has_address)
            state->is_dropped = !elf_file_is_code(reader->elf, state->address);
        state->has_address = true;
        break;
    case DW_LNE_define_file:
        dwarf_paths_read_old_source(&reader->lines->paths, &operands);
        break;
    case DW_LNE_set_discriminator:
        state->row.discriminator = cursor_uleb(&operands);
        break;
    default:
        break;
    }
}

static void run_program(struct line_reader *reader)
{
    const struct line_program header = reader->lines->program;
    struct cursor *program = &reader->program;
    struct line_state *state = &reader->state;
    start_sequence(reader);
    while (cursor_left(program)) {
        uint8_t opcode = cursor_u8(program);
        if (opcode >= header.opcode_base) {
            uint8_t step = opcode - header.opcode_base;
            state->address += (uint64_t)(step / header.line_range) * header.instruction_size;
            state->row.line += (uint32_t)(header.line_base + step % header.line_range);
            add_row(reader);
            continue;
        }
        switch (opcode) {
        case 0:
            run_extended_opcode(reader);
            break;
        case DW_LNS_copy:
            add_row(reader);
            break;
        case DW_LNS_advance_pc:
            state->address += cursor_uleb(program) * header.instruction_size;
            break;
        case DW_LNS_advance_line:
            state->row.line += cursor_sleb(program);
            break;
        case DW_LNS_set_file:
            state->row.file = cursor_uleb(program);
            break;
        case DW_LNS_const_add_pc:
            state->address += (uint64_t)((UINT8_MAX - header.opcode_base) / header.line_range) *
                              header.instruction_size;
            break;
        case DW_LNS_fixed_advance_pc:
            state->address += cursor_u16(program);
            break;
        default:
            for (unsigned left = header.operand_counts[opcode - 1]; left; left--)
                cursor_uleb(program);
        }
    }
    reader->is_damaged |= program->failed || reader->lines->rows.count > state->sequence.first_row;
}

static void index_sequences(struct dwarf_lines *lines)
{
    OWNED(vector) dwarf_spans spans = {0};
    vector_each(sequence, &lines->sequences)
        vector_push(&spans, (struct dwarf_span){sequence->start, sequence->end, spans.count + 1});
    /* Of functions that they fold into one, linkers keep the first. */
    lines->sequence_numbers = dwarf_spans_flatten(&spans, LOWEST_OWNER_WINS);
    dwarf_table_trim(&lines->rows);
}

bool dwarf_lines_open(struct dwarf_lines *lines, struct dwarf_unit *unit)
{
    struct dwarf_die root;
    if (!dwarf_unit_root(unit, &root) || !dwarf_abbrev_has(root.abbrev, FIELD_STMT_LIST))
        return false;
    lines->paths.unit_directory = dwarf_unit_string(unit, dwarf_die_value(&root, FIELD_COMP_DIR));
    return dwarf_lines_open_at(lines, unit, dwarf_die_number(&root, FIELD_STMT_LIST));
}

bool dwarf_lines_open_at(struct dwarf_lines *lines, const struct dwarf_unit *unit, uint64_t offset)
{
    lines->paths.arena = &unit->file->context->arena;
    lines->program.offset = offset;
    if (read_header(lines, unit))
        return true;
    dwarf_paths_cleanup(&lines->paths);
    dwarf_file_damaged(unit->file, DEBUG_LINE, lines->program.offset);
    return false;
}

uint64_t dwarf_lines_first_address(const struct dwarf_lines *lines)
{
    struct cursor program = lines->program.opcodes;
    for (uint8_t opcode; (opcode = cursor_u8(&program));) {
        if (opcode >= lines->program.opcode_base)
            return 0;
        for (unsigned left = lines->program.operand_counts[opcode - 1]; left; left--)
            cursor_uleb(&program);
    }
    struct cursor operands = cursor_split(&program, cursor_uleb(&program));
    return cursor_u8(&operands) == DW_LNE_set_address
               ? cursor_uint(&operands, cursor_left(&operands))
               : 0;
}

void dwarf_lines_run(struct dwarf_lines *lines, const struct dwarf_unit *unit)
{
    const struct cursor *opcodes = &lines->program.opcodes;
    struct line_reader reader = {
        lines, unit->file->context->program,
        .program =
            cursor_over((struct bytes){opcodes->at, cursor_left(opcodes)}, opcodes->big_endian)};
    run_program(&reader);
    index_sequences(lines);
    if (reader.is_damaged)
        dwarf_file_damaged(unit->file, DEBUG_LINE, lines->program.offset);
}

const struct dwarf_sequence *dwarf_lines_sequence(const struct dwarf_lines *lines, uint64_t address)
{
    uint32_t number = dwarf_span_owner(&lines->sequence_numbers, address);
    return number ? &lines->sequences.items[number - 1] : NULL;
}

const struct dwarf_row *dwarf_lines_row(const struct dwarf_lines *lines, uint64_t address)
{
    const struct dwarf_sequence *sequence = dwarf_lines_sequence(lines, address);
    if (!sequence)
        return NULL;
    struct {
        const struct dwarf_row *items;
        size_t count;
    } rows = {lines->rows.items + sequence->first_row, sequence->row_count};
    return &rows.items[vector_rank(&rows, offset, address - sequence->start) - 1];
}

void dwarf_lines_cleanup(struct dwarf_lines *lines)
{
    dwarf_paths_cleanup(&lines->paths);
    vector_free(&lines->rows);
    vector_free(&lines->sequences);
    vector_free(&lines->sequence_numbers);
}
