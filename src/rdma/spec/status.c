#include "rdma/spec/status.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define PREFIX "IBV_WC_"
#define RD_ONLY "only reliable datagram QPs, which common adapters lack, give this status"

/* In the order of enum ibv_wc_status. */
static const struct rdma_status statuses[RDMA_STATUS_COUNT] = {
    {PREFIX "SUCCESS", "success", NULL, NULL, NULL},
    {PREFIX "LOC_LEN_ERR", "local length error",
     "a receive buffer is shorter than the message (UD needs 40 bytes more), or a message is "
     "longer than the port allows",
     "the lengths of the posted buffers", "the length of the message that it sent"},
    {PREFIX "LOC_QP_OP_ERR", "local QP operation error",
     "a malformed work request, an opcode that this type of QP does not allow, or a queue "
     "overwritten by posts that were not locked",
     "the opcode, the number of SGEs, alignment, and the locking around posts", NULL},
    {PREFIX "LOC_EEC_OP_ERR", "local EE context operation error", RD_ONLY, NULL, NULL},
    {PREFIX "LOC_PROT_ERR", "local protection error",
     "an lkey that is wrong, freed or from another PD, a buffer outside its MR, a receive or read "
     "target without LOCAL_WRITE, or DMA that was refused",
     "the MR's lifetime, bounds and rights; IOMMU (DMAR) messages at the same time; PCIe ACS, if "
     "the memory is a GPU's",
     NULL},
    {PREFIX "WR_FLUSH_ERR", "work request flushed",
     "the QP was already in the error state, after an earlier error or an orderly teardown",
     "the first error on this QP, and asynchronous events", "its log at the same time"},
    {PREFIX "MW_BIND_ERR", "memory bind operation error",
     "a bad memory window bind, or a failed fast registration or invalidation",
     "the page list against the MR's size, and whether the key is freed or still in use", NULL},
    {PREFIX "BAD_RESP_ERR", "bad response error", "a response that does not fit the request",
     "whether the connection is stale or the QP number was reused", "its QP's state and firmware"},
    {PREFIX "LOC_ACCESS_ERR", "local access error",
     "an incoming write with immediate data broke this side's memory protection",
     "the MR's rights and range", "the rkey, address and length that it used"},
    {PREFIX "REM_INV_REQ_ERR", "remote invalid request error",
     "a send larger than the peer's receive buffer, an operation that the peer's QP does not "
     "enable, too many reads in flight, a misaligned atomic, or path MTUs that differ",
     "the message's length, an atomic's alignment, max_rd_atomic and the path MTU",
     "its receive buffers' size, qp_access_flags, max_dest_rd_atomic and path MTU"},
    {PREFIX "REM_ACCESS_ERR", "remote access error",
     "an rkey that is wrong or stale, an address or length outside the peer's MR, or a right that "
     "the MR lacks",
     "the rkey, address and length, and their byte order when they were exchanged",
     "the MR's bounds and rights, and whether it was deregistered or its process ended"},
    {PREFIX "REM_OP_ERR", "remote operation error",
     "the peer could not complete the request, often because of its own receive buffer", NULL,
     "its completions and log, for a local protection error"},
    {PREFIX "RETRY_EXC_ERR", "transport retry counter exceeded",
     "no answer came: the peer is gone or not ready to receive, its QP number, PSN, GID or LID is "
     "wrong, or the path loses packets",
     "dest_qp_num, sq_psn, the GID index, timeout and retry_cnt; the MTU and PFC or ECN on the "
     "path",
     "that its process lives and its QP reached RTR, and its rq_psn"},
    {PREFIX "RNR_RETRY_EXC_ERR", "RNR retry counter exceeded", "the peer had no receive posted",
     "rnr_retry", "that it posts receives early enough, and min_rnr_timer"},
    {PREFIX "LOC_RDD_VIOL_ERR", "local RDD violation error", RD_ONLY, NULL, NULL},
    {PREFIX "REM_INV_RD_REQ_ERR", "remote invalid RD request", RD_ONLY, NULL, NULL},
    {PREFIX "REM_ABORT_ERR", "operation aborted", "the operation was aborted before it ended",
     "on-demand paging faults", "its log at the same time"},
    {PREFIX "INV_EECN_ERR", "invalid EE context number", RD_ONLY, NULL, NULL},
    {PREFIX "INV_EEC_STATE_ERR", "invalid EE context state", RD_ONLY, NULL, NULL},
    {PREFIX "FATAL_ERR", "fatal error", "the device failed",
     "the kernel log, and asynchronous events", NULL},
    {PREFIX "RESP_TIMEOUT_ERR", "response timeout error", "a request got no response in time", NULL,
     "that it is reachable and answers"},
    {PREFIX "GENERAL_ERR", "general error", "an error that the driver has no other status for",
     "the vendor's error code, and the kernel log", NULL},
    {PREFIX "TM_ERR", "tag matching error", "an operation on the tag list failed",
     "the tag matching SRQ's limits, and the operation's handle", NULL},
    {PREFIX "TM_RNDV_INCOMPLETE", "tag matching rendezvous incomplete",
     "the adapter matched a rendezvous request and left the transfer to software",
     "that the matched buffer is large enough", NULL},
};

const struct rdma_status *rdma_status_of(unsigned status)
{
    return status < RDMA_STATUS_COUNT ? &statuses[status] : NULL;
}

const char *rdma_status_name(unsigned status)
{
    return status < RDMA_STATUS_COUNT ? statuses[status].name : PREFIX "UNKNOWN";
}

const char *rdma_status_short_name(unsigned status)
{
    return rdma_status_name(status) + strlen(PREFIX);
}

static const char *without_prefix(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : text;
}

bool rdma_status_parse(const char *text, unsigned *status)
{
    const char *name = without_prefix(without_prefix(text, PREFIX), "IB_WC_");
    size_t length = strlen(name);
    bool is_number = *text && strspn(text, "0123456789") == strlen(text);
    for (unsigned candidate = 0; candidate < RDMA_STATUS_COUNT; candidate++) {
        const char *known = rdma_status_short_name(candidate);
        bool is_named = strncasecmp(known, name, length) == 0 &&
                        (!known[length] || strcmp(known + length, "_ERR") == 0);
        if (is_number ? strtoul(text, NULL, 10) == candidate : is_named) {
            *status = candidate;
            return true;
        }
    }
    return false;
}
