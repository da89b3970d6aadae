/* Keeps a thread at the end of a prctl call, by tracing it for that moment only. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct prctl_hold {
    int32_t tid;
    uint64_t ip, sp; /* at the call */
    bool succeeds;   /* the call is to return 0 */
};

enum hold_outcome { HOLD_GOES_ON, HOLD_WAS_IN_TIME, HOLD_WAS_LATE };

/* False if the thread cannot be traced. */
bool prctl_hold_begin(const struct prctl_hold *hold);
/* On the thread that began it. It does not wait, so call it again while the hold goes on. */
enum hold_outcome prctl_hold_end(const struct prctl_hold *hold);
