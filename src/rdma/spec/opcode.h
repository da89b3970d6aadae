/*
 * What each send opcode means. The members of a work request overlap, and a correct program may
 * leave garbage in those that its opcode does not define: read only what `fields` names.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

enum request_field {
    FIELD_GATHER = 1 << 0,     /* sg_list, which is read */
    FIELD_SCATTER = 1 << 1,    /* sg_list, which is written */
    FIELD_RDMA = 1 << 2,       /* wr.rdma */
    FIELD_ATOMIC = 1 << 3,     /* wr.atomic, but for its swap */
    FIELD_SWAP = 1 << 4,       /* wr.atomic.swap */
    FIELD_IMMEDIATE = 1 << 5,  /* imm_data */
    FIELD_INVALIDATE = 1 << 6, /* invalidate_rkey */
    FIELD_BIND = 1 << 7,       /* bind_mw */
    FIELD_TSO = 1 << 8,        /* tso */
    FIELD_SG_LIST = FIELD_GATHER | FIELD_SCATTER,
};

struct rdma_opcode {
    const char *name;       /* without IBV_WR_ */
    unsigned fields;        /* a UD queue pair adds wr.ud to these */
    unsigned qp_types;      /* bit N stands for the ibv_qp_type N */
    unsigned send_flags;    /* those that have a meaning with it */
    unsigned local_access;  /* what the regions of sg_list must allow */
    unsigned remote_access; /* what the remote region and queue pair must allow */
    bool takes_receive;     /* it uses up one of the peer's receive requests */
    enum ibv_wc_opcode completion;
    uint64_t send_ops_flag; /* asks ibv_create_qp_ex for its ibv_wr_* builder */
};

enum { RDMA_OPCODE_LIMIT = IBV_WR_ATOMIC_WRITE + 1, RDMA_ATOMIC_SIZE = 8, RDMA_GRH_SIZE = 40 };

extern const struct rdma_opcode rdma_opcodes[RDMA_OPCODE_LIMIT];

/* NULL for an opcode that is unknown or a driver's own. */
static inline const struct rdma_opcode *rdma_opcode(enum ibv_wr_opcode opcode)
{
    return (unsigned)opcode < RDMA_OPCODE_LIMIT && rdma_opcodes[opcode].name ? &rdma_opcodes[opcode]
                                                                             : NULL;
}

static inline bool rdma_opcode_suits(const struct rdma_opcode *opcode, enum ibv_qp_type type)
{
    return (unsigned)type < 32 && (opcode->qp_types >> type & 1);
}
