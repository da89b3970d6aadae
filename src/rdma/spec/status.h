/* What each completion status means. The numbers are those of enum ibv_wc_status, which are also
 * the kernel's. Needs only libc. */
#pragma once

#include <stdbool.h>

/* Those that mlx5 gives. They are named here so that reading a log needs no header of rdma-core. */
enum {
    RDMA_STATUS_LOC_LEN_ERR = 1,
    RDMA_STATUS_LOC_QP_OP_ERR = 2,
    RDMA_STATUS_LOC_PROT_ERR = 4,
    RDMA_STATUS_WR_FLUSH_ERR = 5,
    RDMA_STATUS_MW_BIND_ERR = 6,
    RDMA_STATUS_BAD_RESP_ERR = 7,
    RDMA_STATUS_LOC_ACCESS_ERR = 8,
    RDMA_STATUS_REM_INV_REQ_ERR = 9,
    RDMA_STATUS_REM_ACCESS_ERR = 10,
    RDMA_STATUS_REM_OP_ERR = 11,
    RDMA_STATUS_RETRY_EXC_ERR = 12,
    RDMA_STATUS_RNR_RETRY_EXC_ERR = 13,
    RDMA_STATUS_REM_ABORT_ERR = 16,
    RDMA_STATUS_GENERAL_ERR = 21,
    RDMA_STATUS_COUNT = 24,
};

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
