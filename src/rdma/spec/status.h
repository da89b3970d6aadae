/* What each completion status means. The numbers are those of enum ibv_wc_status, which are also
 * the kernel's. Needs only libc. */
#pragma once

#include <stdbool.h>

enum { RDMA_STATUS_COUNT = 24 };

struct rdma_status {
    const char *name;       /* IBV_WC_REM_ACCESS_ERR */
    const char *words;      /* remote access error */
    const char *causes;     /* the usual ones; NULL for success */
    const char *check_here; /* on the side that got the completion; may be NULL */
    const char *check_peer; /* on the other side; may be NULL */
};

/* NULL for a number that has no name. */
const struct rdma_status *rdma_status_of(unsigned status);
/* These two never give NULL. */
const char *rdma_status_name(unsigned status);
const char *rdma_status_short_name(unsigned status); /* REM_ACCESS_ERR */

/* Takes a name in either case, with or without IBV_WC_ or IB_WC_ and _ERR, or a decimal number. */
bool rdma_status_parse(const char *text, unsigned *status);
