/*
 * Places a sample's branches in modules, and finds those that are not the program's. A buffer that
 * is not frozen when the counter overflows fills with the interrupt handler's own branches.
 */
#pragma once

#include "perfdata/records/branch.h"
#include "process/machine.h"

enum branch_fault {
    BRANCH_SOUND,
    BRANCH_OF_HANDLER,
    BRANCH_OF_KERNEL,    /* in a recording of user code only */
    BRANCH_OUT_OF_ORDER, /* its neighbour cannot follow from it */
    BRANCH_NEVER_RETIRED,
    BRANCH_FAULT_KINDS,
};

struct placed_branch {
    struct branch branch;
    struct location from, to; /* a missing end has a NULL module */
    enum branch_fault fault;
    bool runs_to_next; /* straight-line code led from its target to the next newer entry's source */
};

typedef VECTOR(struct placed_branch) placed_branches;

/* Zero-initialised. It learns from one recording's samples what its handler looks like. */
struct branch_checker {
    struct map handler_sources;
    struct map name_verdicts; /* by kernel address */
    uint64_t entries_by_fault[BRANCH_FAULT_KINDS];
    uint64_t samples, samples_by_fault[BRANCH_FAULT_KINDS];
};

/* Replaces `branches` with the sample's, newest first. */
void branch_stack_resolve(struct branch_checker *checker, struct machine *machine,
                          const struct thread *thread, const struct sample_record *sample,
                          placed_branches *branches);
void branch_checker_cleanup(struct branch_checker *checker);
/* "of the interrupt handler" and so on. */
const char *branch_fault_text(enum branch_fault fault);

/* The call chain of a sample taken in LBR call-stack mode. */
void branch_stack_as_chain(const struct sample_record *sample, u64_vector *chain);
