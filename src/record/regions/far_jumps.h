/* The functions through which a thread leaves a call without returning, and where they take it. */
#pragma once

#include "base/cursor.h"
#include "record/tracer/tracee.h"

#include <elf.h>

/* The commonest come first, since a thread has few breakpoints. */
enum far_jump {
    JUMP_LANDING_PAD, /* an exception or a panic, of any language that uses the system's unwinder */
    JUMP_LLVM_RESUME, /* the same, in a copy of LLVM's unwinder that has no symbols */
    JUMP_CHECKED_LONGJMP,
    JUMP_LONGJMP,
    JUMP_SWAPCONTEXT,
    JUMP_SETCONTEXT,
    JUMP_FCONTEXT, /* Boost.Context */
    JUMP_ONTOP_FCONTEXT,
    JUMP_THREAD_EXIT, /* pthread_exit, or cancellation */
    JUMP_KINDS,
};

/* The kind of jump that a function of this name makes; JUMP_KINDS if none. */
enum far_jump far_jump_made_by(const char *symbol);
/* A bit for each kind of jump that a file which imports this name may ask for. */
unsigned far_jumps_asked_for_by(const char *symbol);
const char *far_jump_name(enum far_jump kind);
/* Whether it is the C library's. Functions of that name in other files only wrap it. */
bool far_jump_is_of_libc(enum far_jump kind);
/* Whether it goes to another fiber, and whether the one that it leaves can go on later. */
bool far_jump_switches_fibers(enum far_jump kind);
bool far_jump_suspends(enum far_jump kind);

#ifdef __aarch64__
enum { UNWINDER_MACHINE = EM_AARCH64 };
#else
enum { UNWINDER_MACHINE = EM_X86_64 };
#endif

/* Recognises an unwinder for that machine by its code, and sets the offset of its jump in `code`.
 */
void far_jumps_find_unwinder(struct bytes code, uint64_t offsets[static JUMP_KINDS]);

/* For a thread at the first instruction of such a function: where it goes on. 0 if unreadable. */
uint64_t far_jump_target(enum far_jump kind, const struct tracee *tracee,
                         const struct thread_registers *registers);
