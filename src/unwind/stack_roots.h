/* Recognises the code that a stack starts in, and other code whose frames no call has made. */
#pragma once

#include "process/process_code.h"

enum go_role {
    GO_ORDINARY, /* also all code that is not Go */
    GO_ROOT,
    GO_SWITCHES_STACK,   /* its caller is on the goroutine's stack, and its callees on another */
    GO_LEAVES_GOROUTINE, /* the same, but for good: its callees work for no goroutine */
    GO_INJECTED,         /* a signal handler made it look called from where the thread was */
};

enum go_role go_role_at(struct object *object, uint64_t address);

/* The first instructions of a program or of the dynamic loader, which may have no CFI. */
bool is_entry_code(struct process_code *code);
bool is_in_entry_function(const struct process_code *code);
/* The code around a clone system call, which both the parent and the new thread run. */
bool is_in_clone(const struct process_code *code);
/* These two take the code at a return address itself. */
bool is_signal_trampoline(const struct process_code *code);
/* Whether makecontext or the like put the address on a new stack, for its first function to end in.
 */
bool is_fiber_exit(struct process_code *code);

/* "" if the code is in no function with a name. */
const char *process_code_function(const struct process_code *code);
