/* Source paths as people want to read them: as short as tells them apart. */
#pragma once

#include "base/intern.h"

/* Zero-initialised is empty. */
struct path_set {
    struct intern_table paths, endings;
    u32_vector uses; /* by ending: how many paths have it */
};

/* Two spellings of a path, such as "a/../b.c" and "b.c", get one id. */
uint32_t path_set_add(struct path_set *set, const char *path);
/* The base name, with as many folders as tell it from the set's other paths. */
const char *path_set_ending(const struct path_set *set, uint32_t id);
void path_set_cleanup(struct path_set *set);
