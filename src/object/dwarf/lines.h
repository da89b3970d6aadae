/* One unit's line table. */
#pragma once

#include "object/dwarf/paths.h"
#include "object/dwarf/spans.h"

struct dwarf_row {
    uint32_t offset; /* from the start of the sequence */
    uint32_t file, line, discriminator;
};

/* The rows of one stretch of code. */
struct dwarf_sequence {
    uint64_t start, end;
    size_t first_row, row_count;
    uint32_t opening_line; /* of its very first row, which a later one at that address hides */
};

/* What running a line program takes. */
struct line_program {
    uint8_t instruction_size, line_range, opcode_base;
    int8_t line_base;
    const uint8_t *operand_counts;
    struct cursor opcodes;
    uint64_t offset; /* of its header in the section */
};

struct dwarf_lines {
    struct line_program program;
    struct dwarf_paths paths;
    VECTOR(struct dwarf_row) rows;
    VECTOR(struct dwarf_sequence) sequences; /* without those of removed code */
    dwarf_span_table sequence_numbers;
};

/* Reads the header and the paths into a zeroed table. False if there is no program to run. */
bool dwarf_lines_open(struct dwarf_lines *lines, struct dwarf_unit *unit);
/* The same for the table at an offset in .debug_line. */
bool dwarf_lines_open_at(struct dwarf_lines *lines, const struct dwarf_unit *unit, uint64_t offset);
/* Where its first sequence starts, without running it; 0 if the program does not begin so. */
uint64_t dwarf_lines_first_address(const struct dwarf_lines *lines);
/* Adds the sequences that are whole. Several tables may do so at once. */
void dwarf_lines_run(struct dwarf_lines *lines, const struct dwarf_unit *unit);
/* Both give NULL if no sequence holds the address. */
const struct dwarf_sequence *dwarf_lines_sequence(const struct dwarf_lines *lines,
                                                  uint64_t address);
const struct dwarf_row *dwarf_lines_row(const struct dwarf_lines *lines, uint64_t address);
void dwarf_lines_cleanup(struct dwarf_lines *lines);
