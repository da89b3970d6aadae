/*
 * Locates a sample's branches in modules, and finds those that are not the program's. A buffer that
 * is not frozen when the counter overflows fills with the interrupt handler's own branches.
 */
#pragma once

#include "perfdata/records/branch.h"
#include "process/machine.h"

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
                          located_branches *branches);
void branch_checker_cleanup(struct branch_checker *checker);
/* "of the interrupt handler" and so on. */
const char *branch_fault_text(enum branch_fault fault);

/* Replaces `stack` with that of a sample taken in LBR call-stack mode. It is not located yet. */
void branch_stack_as_calls(const struct sample_record *sample, struct stack *stack);
