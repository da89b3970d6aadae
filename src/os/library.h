/* Shared libraries that are loaded on first use, since linking them would slow every start. */
#pragma once

#include "base/error.h"

#include <stddef.h>

struct library {
    const char *soname;       /* of the build's own copy, so that its headers fit */
    const char *project;      /* its usual name */
    const char *const *names; /* of its functions, up to a NULL */
    void *table;              /* a pointer for each of them */
    bool is_loaded;
};

/*
 * Defines `table`, which has a pointer for each function, and `table_library` to load it with.
 * FUNCTIONS is a macro that applies its argument to each name.
 */
#define DEFINE_LIBRARY(table, soname, project, FUNCTIONS) \
    static struct {                                       \
        FUNCTIONS(LIBRARY_POINTER)                        \
    } table;                                              \
    static struct library table##_library = {             \
        soname, project, (const char *const[]){FUNCTIONS(LIBRARY_NAME) NULL}, &table, false}
#define LIBRARY_POINTER(name) __typeof__(name) *name;
#define LIBRARY_NAME(name) #name,

/* Fills the table, or says what to install. Thread-safe. A library is never unloaded. */
struct error *library_load(struct library *library);
