/* Tells the labels inside an assembly function from functions that merely lack a type. */
#pragma once

#include "object/elf_file.h"
#include "object/symbol_table.h"

/* Removes such labels from a sorted table, so that their code is their function's. */
void drop_inner_labels(struct symbol_table *table, const struct elf_file *file);
