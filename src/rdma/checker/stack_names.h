/* Turns the call stacks of a shared state into functions and source lines. */
#pragma once

#include "rdma/shared/shared_state.h"
#include "rdma/shared/summary.h"
#include "symbolize/modules.h"

struct stack_names {
    struct store *store;
    struct header header;
    struct modules *modules;
    VECTOR(struct module *) without_lines; /* those in which a stack began */
    char *pointer_call; /* the first place that may have reached the library through an unseen frame
                         */
};

struct stack_names *stack_names_new(void);
void stack_names_free(struct stack_names *names);
/* From the program's own call: libibverbs' and librdmacm's frames are left out. Empty for site 0.
 */
verbs_stack stack_of_site(struct stack_names *names, const struct shared_state *shared,
                          uint32_t site);
/* Appends, for each file that gave no line, why and what would fix it; so for lost frames. */
void stack_names_problems(struct stack_names *names, string_vector *notes);
