/* A kernel symbol table in the format of /proc/kallsyms or System.map. Read-only once made. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "object/elf/symbol_table.h"

struct kallsyms;

/* Refuses a table whose addresses are all zero or hashed, or that is cut short. */
struct error *kallsyms_parse(struct bytes text, struct kallsyms **result);
struct error *kallsyms_load(const char *path, struct kallsyms **result);
void kallsyms_free(struct kallsyms *table);
DEFINE_CLEANUP(struct kallsyms, kallsyms_free)

/* Of a function or label in the core kernel, such as "_text"; 0 if absent. */
uint64_t kallsyms_address(const struct kallsyms *table, const char *name);
/* The functions of a module, such as "ext4" or "bpf", or with NULL of the core. NULL if none. */
const struct symbol_table *kallsyms_functions(const struct kallsyms *table, const char *module);
/* Modules in turn, from 0; NULL after the last. */
const char *kallsyms_module(const struct kallsyms *table, size_t index);
/* Tells kernels apart by their core functions' names, so it also works where addresses are hidden.
 */
uint64_t kallsyms_fingerprint(struct bytes text);
/* The text that it was made from. */
struct bytes kallsyms_text(const struct kallsyms *table);
