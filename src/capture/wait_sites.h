/*
 * The places where peeks have found one thread waiting. Once a thread is woken, the kernel no
 * longer tells its registers, though on a busy machine it may wait much longer for a CPU. Its stack
 * can still be read, and the return addresses in it tell which of the known places it is at.
 */
#pragma once

#include "base/cursor.h"
#include "base/vector.h"

struct stack_slot {
    uint64_t address, value;
    size_t frame; /* its index in the chain */
};

struct wait_site {
    uint64_t ip;
    u64_vector chain;
    VECTOR(struct stack_slot) return_slots;
    uint64_t unwritten; /* time spent here that is in no sample yet */
};

typedef VECTOR(struct wait_site) wait_sites;

/* `stack` starts at the address `base`. Returns the site's index plus 1, or 0 if there is no room.
 */
uint32_t wait_sites_add(wait_sites *sites, uint64_t ip, const u64_vector *chain, uint64_t base,
                        struct bytes stack);
/* The index plus 1 of the only site whose return addresses are all in place; otherwise 0. */
uint32_t wait_sites_match(const wait_sites *sites, uint64_t base, struct bytes stack);
/* Finds the return addresses of the site's chain in a stack that was taken there. */
void wait_site_find_slots(struct wait_site *site, uint64_t base, struct bytes stack);
/* How many of its return addresses are in place, from the outermost to the first that is not. */
size_t wait_site_depth_in(const struct wait_site *site, uint64_t base, struct bytes stack);
void wait_sites_cleanup(wait_sites *sites);
