/* The source files that a line table's header lists. */
#pragma once

#include "object/dwarf/unit.h"

struct dwarf_source {
    const char *name;
    const char *path; /* NULL until asked for */
    const uint8_t *md5;
    uint64_t directory;
};

struct dwarf_paths {
    struct arena *arena;
    const char *unit_directory;
    VECTOR(const char *) directories;
    VECTOR(struct dwarf_source) sources;
};

/* Reads both lists. `arena` and `unit_directory` must be set. Damage fails the cursor. */
void dwarf_paths_read(struct dwarf_paths *paths, const struct dwarf_unit *unit,
                      struct cursor *header, struct dwarf_encoding encoding);
/* Reads one file as versions before 5 store it. False at the end of the list. */
bool dwarf_paths_read_old_source(struct dwarf_paths *paths, struct cursor *cursor);
/* NULL if there is no such file. */
const char *dwarf_paths_get(struct dwarf_paths *paths, uint64_t index);
/* For a path that dwarf_paths_get gave. NULL if there is none. */
const uint8_t *dwarf_paths_md5(const struct dwarf_paths *paths, const char *path);
void dwarf_paths_cleanup(struct dwarf_paths *paths);

/* The name itself if it is absolute or the directory is NULL or empty. */
const char *dwarf_path_join(struct arena *arena, const char *directory, const char *name);
