/* The system calls of 32-bit x86 programs, under the numbers of their 64-bit twins. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { COMPAT_SOCKETCALL = 102, OTHER_CALL = INT32_MAX };

struct compat_call {
    int64_t number; /* OTHER_CALL if the tracer has no need to know it */
    bool has_64bit_time;
    unsigned packed_arguments; /* how many of them socketcall takes from memory; else 0 */
};

/* `first_argument` tells the calls behind socketcall apart. */
struct compat_call compat_call(int64_t number, uint64_t first_argument);
/* The other way round, for the calls that Sonde has a thread make. */
int64_t compat_number(int64_t native);
