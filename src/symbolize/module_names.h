/* What has been found out about a module's names. Private to this folder. */
#pragma once

#include "base/intern.h"
#include "object/name_table.h"
#include "store/entry.h"

#include <pthread.h>

/* The ELF file that was found for a module, and how its offsets lie in that. */
struct found_file {
    struct store_entry *entry; /* NULL until it has been looked for */
    bool has_placement, is_placed;
    uint64_t shift; /* from the module's offsets to those of the file */
    bool has_image_base;
    uint64_t image_base; /* a vmlinux's address for offset 0 */
};

/* Why a module's names, if any, may be wrong or missing. */
struct naming_advice {
    const char *warning;
    const char *fix; /* NULL if the warning says it, or nothing would help */
};

/* All is set on first use, by whoever holds the mutex. */
struct module_names {
    pthread_mutex_t mutex;
    struct found_file file;

    /* Names that come before the file's. */
    bool is_bound;           /* they have been looked for */
    struct name_table table; /* carried by the recording, or from a JIT */
    bool are_carried;
    const struct symbol_table *kernel_symbols;
    uint64_t kernel_symbols_base; /* their address for offset 0 */
    const char *origin;

    struct naming_advice advice;

    /* Caches, so that asking again costs no time and no memory. */
    struct namesakes *namesakes;         /* where the names are not the file's */
    struct symbol_table carried_symbols; /* the functions of `table`, for `namesakes` */
    struct arena text;
    struct intern_table made;
    struct map stand_in_ids; /* in `made`, by function address */
    const char *short_name;
};
