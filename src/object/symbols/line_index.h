/*
 * Source lines without .debug_info. Where that is compressed, inflating it only to learn each
 * unit's line table takes long. So each table is paired with the set of .debug_aranges that holds
 * its first address, and is run only when that set has an address that is asked for.
 */
#pragma once

#include "object/dwarf/lines.h"

struct line_index;

/* Whether the file is of that kind. Inflates .debug_line. */
bool line_index_suits(const struct elf_file *file);
/* NULL if a table is damaged, or needs its unit. */
struct line_index *line_index_new(struct elf_file *file);
void line_index_free(struct line_index *index);

/* Runs the tables of these addresses on every core. */
void line_index_read_ahead(struct line_index *index, const u64_vector *addresses);
/* False if only the units can tell. Otherwise gives the address's table, or NULL if it has none. */
bool line_index_find(struct line_index *index, uint64_t address, struct dwarf_lines **lines);
/* As dwarf_paths_md5, over all tables. */
const uint8_t *line_index_file_md5(const struct line_index *index, const char *path);
