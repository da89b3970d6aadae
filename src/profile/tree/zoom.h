/* Part of a loaded profile. Keys, unlike ids, mean the same in every profile of one recording. */
#pragma once

#include "profile/tree/table.h"

uint64_t function_key(const struct function *function);
uint64_t object_key(const struct function *function);
uint64_t thread_key(const struct profile *profile, uint32_t labels);
/* 0 if no function has the key. */
uint32_t function_with_key(const struct functions *functions, uint64_t key);

/* A key of 0 passes all. */
struct zoom {
    uint64_t thread;
    uint64_t object;   /* of the sample's own address */
    uint64_t function; /* anywhere in the stack */
};

/* The samples of one event that pass a zoom. It borrows from the whole, and must not be moved. */
struct zoomed {
    struct profile profile;
    struct functions functions;
    struct table table;
    struct weight weight;
};

void zoomed_build(struct zoomed *part, const struct functions *whole, uint32_t event,
                  struct zoom zoom, bool with_inlined);
void zoomed_cleanup(struct zoomed *part);
