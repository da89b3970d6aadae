/* The symbols of a vmlinux or a module, with the sizes that the running kernel prints for them. */
#pragma once

#include "object/elf/elf_file.h"

enum size_rule {
    SIZE_EXACT,
    SIZE_TO_PAGE,  /* a module's last function, whose memory may be rounded up to whole pages */
    SIZE_AT_LEAST, /* the arm64 loader may put stubs after it, as many as it needs */
};

struct kernel_symbol {
    const char *name;
    uint64_t address;
    uint64_t size;     /* the distance to the next symbol */
    uint64_t position; /* in a module's code, from the start of its lasting or its __init part */
    uint32_t next_namesake;
    uint8_t size_rule;
    bool is_code, is_init;
};

struct kernel_symbols;

/* NULL if the file has no symbol table. The file must outlive the result. */
struct kernel_symbols *kernel_symbols_read(const struct elf_file *file);
void kernel_symbols_free(struct kernel_symbols *symbols);

/* The first symbol of a name if `previous` is NULL, otherwise the next. NULL after the last. */
const struct kernel_symbol *kernel_symbols_named(const struct kernel_symbols *symbols,
                                                 const char *name,
                                                 const struct kernel_symbol *previous);
/* One that starts at the address, or NULL. */
const struct kernel_symbol *kernel_symbols_at(const struct kernel_symbols *symbols,
                                              uint64_t address);
bool kernel_symbol_has_size(const struct kernel_symbol *symbol, uint64_t printed);
