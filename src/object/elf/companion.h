/* The other files that hold a program's debug data. */
#pragma once

#include "object/elf/elf_file.h"

enum companion_kind {
    COMPANION_DEBUG, /* the separate debug file */
    COMPANION_DWZ,   /* named by .gnu_debugaltlink or .debug_sup */
    COMPANION_DWO,
    COMPANION_DWP,
};

struct companion_request {
    enum companion_kind kind;
    const char *path;         /* as the debug data gives it; a .dwo's has its unit's directory */
    struct build_id build_id; /* DWZ */
    uint64_t dwo_id;          /* DWO */
    /* Tells the wanted file from a stale one. NULL if the build-id does that. */
    bool (*accepts)(const struct companion_request *request, struct elf_file *candidate);
};

/* Finds the files that debug data refers to. It keeps them open, and returns NULL if it has none.
 */
struct companion_finder {
    struct elf_file *(*find)(void *context, const struct companion_request *request);
    void *context;
};
