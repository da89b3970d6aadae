/*
 * The places where peeks have found one thread waiting. Once a thread is woken, the kernel no
 * longer tells its registers, though on a busy machine it may wait much longer for a CPU. Its stack
 * can still be read, and the return addresses in it tell which of the known places it is at.
 */
#pragma once

#include "base/cursor.h"
#include "base/vector.h"
#include "perfdata/records/sample.h"

#include <asm/perf_regs.h>

/* In attr.sample_regs_user. */
#ifdef __x86_64__
#define STACK_POINTER_BIT (UINT64_C(1) << PERF_REG_X86_SP)
#else
#define STACK_POINTER_BIT (UINT64_C(1) << PERF_REG_ARM64_SP)
#endif

struct stack_dump {
    uint64_t base; /* the address of its first byte */
    struct bytes bytes;
};

struct stack_dump stack_dump_of(const struct sample_record *sample);

struct stack_slot {
    uint64_t address, value;
    size_t frame; /* its index in the stack */
};

struct wait_site {
    uint64_t ip;
    struct stack stack;
    VECTOR(struct stack_slot) return_slots;
    uint64_t unwritten; /* time spent here that is in no sample yet */
    bool is_borrowed;   /* its slots are those of another thread's stack */
    bool was_found;     /* by a peek, in a preemption */
};

typedef VECTOR(struct wait_site) wait_sites;

/* Whether they end alike, and have the same frames from `first` on. */
bool stacks_are_alike(const struct stack *a, const struct stack *b, size_t first);
/* Returns the site's index plus 1, or 0 if there is no room. */
uint32_t wait_sites_add(wait_sites *sites, uint64_t ip, const struct stack *stack,
                        struct stack_dump dump);
/* The same for a site of another thread. */
uint32_t wait_sites_borrow(wait_sites *sites, const struct wait_site *other);
/* Moves the slots of borrowed sites to where their outermost return address is in this stack. */
void wait_sites_rebase(wait_sites *sites, struct stack_dump dump);
/* The index plus 1 of the only site whose return addresses are all in place; otherwise 0. */
uint32_t wait_sites_match(const wait_sites *sites, struct stack_dump dump);
/* Finds the return addresses of the site's stack in a dump that was taken there. */
void wait_site_find_slots(struct wait_site *site, struct stack_dump dump);
/* How many of its return addresses are in place, from the outermost to the first that is not. */
size_t wait_site_depth_in(const struct wait_site *site, struct stack_dump dump);
void wait_sites_cleanup(wait_sites *sites);
