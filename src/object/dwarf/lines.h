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

struct dwarf_lines {
    struct dwarf_paths paths;
    VECTOR(struct dwarf_row) rows;
    VECTOR(struct dwarf_sequence) sequences; /* without those of removed code */
    dwarf_span_table sequence_numbers;
};

/* Fills a zeroed table with the sequences that are whole. */
void dwarf_lines_read(struct dwarf_lines *lines, struct dwarf_unit *unit);
/* Both give NULL if no sequence holds the address. */
const struct dwarf_sequence *dwarf_lines_sequence(const struct dwarf_lines *lines,
                                                  uint64_t address);
const struct dwarf_row *dwarf_lines_row(const struct dwarf_lines *lines, uint64_t address);
void dwarf_lines_cleanup(struct dwarf_lines *lines);
