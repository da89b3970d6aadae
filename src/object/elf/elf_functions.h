/* The ways in which an ELF file names its code. Each adds to a table that is not yet sorted. */
#pragma once

#include "base/arena.h"
#include "object/elf/elf_file.h"
#include "object/elf/symbol_table.h"

/* `type` is SHT_SYMTAB or SHT_DYNSYM. False if the file has no such table. */
bool add_elf_symbols(struct symbol_table *table, const struct elf_file *file, uint32_t type);
/* "name@plt" for each stub that jumps through the global offset table. */
void add_plt_stubs(struct symbol_table *table, const struct elf_file *file, struct arena *names);
/* From the runtime's own table (Go 1.18 and later), which `-ldflags=-s` keeps. */
bool add_go_functions(struct symbol_table *symbols, const struct elf_file *file);

/* NULL if the file has none. */
const char *elf_file_soname(const struct elf_file *file);
/* Whether a linker that can fold identical functions made the file. */
bool elf_file_may_be_folded(const struct elf_file *file);
/* Whether that linker also drops the symbols of the functions that it folds away. */
bool elf_file_may_hide_folding(const struct elf_file *file);
