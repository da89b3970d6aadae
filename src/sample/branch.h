/* The entries of a sample's branch stack. */
#pragma once

#include "sample/stack.h"

enum prediction { PREDICTION_UNKNOWN, PREDICTED, MISPREDICTED };

/* An end at a level that was not recorded is 0, which is no address. */
struct branch {
    uint64_t from, to;
    uint16_t cycles; /* since the branch before; 0 if not known */
    uint8_t prediction, type, speculation, privilege;
    bool in_transaction, is_abort;
};

enum branch_fault {
    BRANCH_SOUND,
    BRANCH_OF_HANDLER,
    BRANCH_OF_KERNEL,    /* in a recording of user code only */
    BRANCH_OUT_OF_ORDER, /* its neighbour cannot follow from it */
    BRANCH_NEVER_RETIRED,
    BRANCH_FAULT_KINDS,
};

struct located_branch {
    struct branch branch;
    struct location from, to; /* a missing end has a NULL module */
    enum branch_fault fault;
    bool runs_to_next; /* straight-line code led from its target to the next newer entry's source */
};

typedef VECTOR(struct located_branch) located_branches;
