/*
 * Names for the code of JITs that are still running. A module reads its JIT's file once, so each
 * has a stand-in here that reads it again in every round. Not thread-safe.
 */
#pragma once

#include "symbolize/naming.h"

struct jit_stand_in {
    struct module *module;
    bool is_in_use; /* in this round */
};

/* Zero-initialised is empty. It must not be moved. */
struct live_jits {
    struct modules owner;
    struct map numbers; /* by the id of the original */
    VECTOR(struct jit_stand_in) stand_ins;
};

/* Ends the life of earlier locations. A stand-in that stays in use keeps its address. */
void live_jits_start_round(struct live_jits *jits);
/* Without a name if other code took the address's place between the two times. */
struct location live_jits_locate(struct live_jits *jits, const struct module *original,
                                 uint64_t address, uint64_t from, uint64_t until);
void live_jits_cleanup(struct live_jits *jits);
