/* Exports all that the software device and its connection manager define. --trace sees each. */
#include "rdma/preload/state/objects.h"

/* Weak, so that it gives way to the checker's own definition. */
#define ENTRY(name)                                                                           \
    EXPORT __attribute__((weak)) any_function forward_##name __asm__(#name);                  \
    uintptr_t forward_##name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, \
                             uintptr_t f)                                                     \
    {                                                                                         \
        if (!is_inside_call() && process_join())                                              \
            TRACE(CALLER, #name);                                                             \
        return NEXT_AS(any_function *, #name)(a, b, c, d, e, f);                              \
    }

#include "rdma/softdev/cm/entries.def"
#include "rdma/softdev/device/entries.def"
