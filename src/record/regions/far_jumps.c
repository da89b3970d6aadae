#include "record/regions/far_jumps.h"

#include "base/text.h"

#define BOOST "_ZN5boost7context6detail"

static const struct {
    const char *function;
    const char *asked_for_by[3]; /* other than the function's own name */
    const char *mangled;         /* newer Boost exports only a C++ function that jumps to it */
} jumps[JUMP_KINDS] = {
    /* A language's personality routine passes it the landing pad that the thread is about to get.
     */
    [JUMP_LANDING_PAD] = {"_Unwind_SetIP", {"__gcc_personality_v0"}, NULL},
    [JUMP_LLVM_RESUME] = {"LLVM's unwinder", {NULL}, NULL},
    [JUMP_CHECKED_LONGJMP] = {"__longjmp_chk", {NULL}, NULL},
    [JUMP_LONGJMP] = {"longjmp", {"_longjmp", "siglongjmp"}, NULL},
    [JUMP_SWAPCONTEXT] = {"swapcontext", {NULL}, NULL},
    [JUMP_SETCONTEXT] = {"setcontext", {"swapcontext"}, NULL}, /* for uc_link */
    [JUMP_FCONTEXT] = {"jump_fcontext", {NULL}, BOOST "13jump_fcontextEPvS2_"},
    [JUMP_ONTOP_FCONTEXT] = {"ontop_fcontext",
                             {NULL},
                             BOOST "14ontop_fcontextEPvS2_PFNS1_10transfer_tES3_E"},
    [JUMP_THREAD_EXIT] = {"_Unwind_ForcedUnwind",
                          {"pthread_exit", "pthread_cancel", "thrd_exit"},
                          NULL},
};

static bool is_named(enum far_jump kind, const char *symbol)
{
    return text_equal(symbol, jumps[kind].function) ||
           (jumps[kind].mangled && text_equal(symbol, jumps[kind].mangled));
}

enum far_jump far_jump_made_by(const char *symbol)
{
    enum far_jump kind = 0;
    while (kind < JUMP_KINDS && !is_named(kind, symbol))
        kind++;
    return kind;
}

unsigned far_jumps_asked_for_by(const char *symbol)
{
    unsigned kinds = 0;
    for (enum far_jump kind = 0; kind < JUMP_KINDS; kind++) {
        bool asks = is_named(kind, symbol);
        for (size_t i = 0; i < ARRAY_SIZE(jumps->asked_for_by) && jumps[kind].asked_for_by[i]; i++)
            asks |= text_equal(symbol, jumps[kind].asked_for_by[i]);
        kinds |= (unsigned)asks << kind;
    }
    return kinds;
}

const char *far_jump_name(enum far_jump kind)
{
    return jumps[kind].function;
}

bool far_jump_is_of_libc(enum far_jump kind)
{
    return kind >= JUMP_CHECKED_LONGJMP && kind <= JUMP_SETCONTEXT;
}

bool far_jump_switches_fibers(enum far_jump kind)
{
    return kind >= JUMP_SWAPCONTEXT && kind <= JUMP_ONTOP_FCONTEXT;
}

bool far_jump_suspends(enum far_jump kind)
{
    return far_jump_switches_fibers(kind) && kind != JUMP_SETCONTEXT;
}
