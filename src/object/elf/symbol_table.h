/* Functions by address, from any source. Zero-initialised is empty. */
#pragma once

#include "base/vector.h"

#include <stdbool.h>

enum symbol_binding { BINDING_GLOBAL, BINDING_WEAK, BINDING_LOCAL };

struct symbol_entry {
    uint64_t start, end;
    const char *name;        /* as stored; borrowed */
    const char *source_file; /* of a static function; NULL if not known */
    uint8_t binding;
    bool is_ifunc;   /* its address is its resolver's */
    bool is_label;   /* local, and without a type or a size */
    bool is_unsized; /* `end` is only a bound, until sorting makes it the next symbol's start */
    bool is_clear;   /* sorting found that all symbols before it have ended where it starts */
};

struct symbol_table {
    VECTOR(struct symbol_entry) symbols;
};

/* The symbols that share one start address. */
struct symbol_group {
    const struct symbol_entry *first, *best;
    size_t count;
};

/* Call once, after adding all symbols. */
void symbol_table_sort(struct symbol_table *table);
/* `best` is the most public name, or NULL if no symbol covers the address. */
struct symbol_group symbol_table_find(const struct symbol_table *table, uint64_t address);
void symbol_table_cleanup(struct symbol_table *table);
