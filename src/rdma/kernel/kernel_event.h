/* What the probes on a kernel RDMA driver report. Numbers are the kernel's, from ib_verbs.h. */
#pragma once

#include <stdint.h>

enum kernel_event_kind {
    KERNEL_SEND,
    KERNEL_RECEIVE,
    KERNEL_SHARED_RECEIVE,
    KERNEL_COMPLETION,
    KERNEL_REFUSED = 4, /* added to the kind of a post that failed */
};

enum { KERNEL_EVENT_SGES = 32, KERNEL_STACK_DEPTH = 12 };

struct kernel_sge {
    uint64_t address;
    uint32_t length, key;
};

struct kernel_event {
    uint64_t time;
    uint64_t qp, srq; /* addresses, which tell queues apart; either can be 0 */
    uint64_t request; /* the work request's address; of a refused post, the bad one's */
    uint64_t wr_id;
    uint32_t kind, qp_number, qp_type, opcode, send_flags, sge_count;
    uint32_t status; /* of a refused post, the negative errno */
    uint32_t vendor_error, byte_length;
    int32_t stack; /* of a post; negative if there is none */
    char device[24];
    struct kernel_sge sges[KERNEL_EVENT_SGES]; /* only `sge_count` of them are sent */
};
