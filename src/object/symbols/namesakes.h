/*
 * Tells apart the functions of one object that have one name: overloads, and static functions of
 * different files. The result depends on the object's symbols alone, never on what was sampled.
 */
#pragma once

#include "base/intern.h"
#include "object/dwarf/source_frame.h"
#include "object/elf/symbol_table.h"

/* How a function differs from others of its name. */
struct distinction {
    const char *name; /* such as "work(int)" or "helper (a.c)"; NULL if the plain name will do */
    /* These two find the function in another build, and are the same for its clones. */
    const char *signature; /* with parameters; NULL if the symbol has none */
    const char *origin;    /* its source file, or its rank or hash; NULL if not known */
    bool needs_signature, needs_origin;
};

static inline bool distinction_is_empty(const struct distinction *distinction)
{
    return !distinction->name && !distinction->signature && !distinction->needs_origin;
}

/* Whether only its rank or its hash tells it from a namesake. Its name then has its address. */
static inline bool distinction_is_by_rank(const struct distinction *distinction)
{
    return distinction->name && distinction->origin && strchr(distinction->origin, '#');
}

struct namesake_source {
    const struct symbol_table *symbols;
    uint64_t base;   /* is taken off the addresses that names show */
    bool is_partial; /* it has only some of the functions, so ranks mean nothing */
    /* May be NULL. As debug_info_frames. */
    void (*find_frames)(void *context, uint64_t address, source_frames *frames);
    void *context;
};

struct namesakes;

/* Borrows the symbols. Not thread-safe. */
struct namesakes *namesakes_new(struct namesake_source source);
void namesakes_free(struct namesakes *namesakes);
/* Of the function that starts at an address. The strings live as long as `namesakes`. */
struct distinction namesakes_distinguish(struct namesakes *namesakes, uint64_t address);

/* The length of a name without what compilers add to their copies, such as ".constprop.0". */
size_t length_without_clone(const char *name);
/* "work(int)" for a C++ symbol or any clone of it; NULL for other symbols. To be freed. */
char *symbol_signature(const char *symbol);
