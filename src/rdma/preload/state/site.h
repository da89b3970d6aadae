/* The stack of a call into this library, as a number in the shared state, for a few nanoseconds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct caller {
    const void *address; /* that the call returns to */
    uintptr_t frame;     /* aligned, but for FRAME_UNMAPS */
};

enum { FRAME_UNMAPS = 1 };

/* Only in the function that the program called, and of use until that returns. */
#define CALLER ((struct caller){__builtin_return_address(0), (uintptr_t)__builtin_dwarf_cfa()})
/* The same, in a function that gives memory back to the kernel. */
#define UNMAPPER ((struct caller){CALLER.address, CALLER.frame | FRAME_UNMAPS})

/* 0 if the shared state is full. */
uint32_t site_of(struct caller caller);
/* Whether the call came from rdma_cm, real or ours, and not from the program. */
bool is_called_by_rdma_cm(struct caller caller);
