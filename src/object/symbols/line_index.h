/*
 * Source lines without .debug_info. Where that is compressed, inflating it only to learn each
 * unit's line table takes longer than running them all.
 */
#pragma once

#include "object/dwarf/lines.h"

struct line_index;

/* Whether the file is of that kind. Inflates .debug_line. */
bool line_index_suits(const struct elf_file *file);
/* Runs the tables on every core. NULL if any is damaged, or needs its unit. */
struct line_index *line_index_new(struct elf_file *file);
void line_index_free(struct line_index *index);

/* False if only the units can tell. Otherwise gives the address's table, or NULL if it has none. */
bool line_index_find(struct line_index *index, uint64_t address, struct dwarf_lines **lines);
/* As dwarf_paths_md5, over all tables. */
const uint8_t *line_index_file_md5(const struct line_index *index, const char *path);
