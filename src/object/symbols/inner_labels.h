/* Tells the labels inside an assembly function from functions that merely lack a type. */
#pragma once

#include "object/elf/elf_file.h"
#include "object/elf/symbol_table.h"

/* The function that a label is inside of; the group itself if it is no such label. */
struct symbol_group function_around_label(const struct symbol_table *table,
                                          const struct elf_file *file, struct symbol_group label);
