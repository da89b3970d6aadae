#include "rdma/spec/opcode.h"

enum {
    RELIABLE = 1 << IBV_QPT_RC | 1 << IBV_QPT_XRC_SEND,
    CONNECTED = RELIABLE | 1 << IBV_QPT_UC,
    DATAGRAM = 1 << IBV_QPT_UD,
    RAW = 1 << IBV_QPT_RAW_PACKET,

    ANY_FLAGS = IBV_SEND_FENCE | IBV_SEND_SIGNALED,
    WRITE_FLAGS = ANY_FLAGS | IBV_SEND_INLINE,
    SEND_FLAGS = WRITE_FLAGS | IBV_SEND_SOLICITED | IBV_SEND_IP_CSUM,
};

#define OPCODE(NAME, COMPLETION, ...)                          \
    [IBV_WR_##NAME] = {.name = #NAME,                          \
                       .completion = IBV_WC_##COMPLETION,      \
                       .send_ops_flag = IBV_QP_EX_WITH_##NAME, \
                       __VA_ARGS__}

const struct rdma_opcode rdma_opcodes[RDMA_OPCODE_LIMIT] = {
    OPCODE(RDMA_WRITE, RDMA_WRITE, .fields = FIELD_GATHER | FIELD_RDMA, .qp_types = CONNECTED,
           .send_flags = WRITE_FLAGS, .remote_access = IBV_ACCESS_REMOTE_WRITE),
    OPCODE(RDMA_WRITE_WITH_IMM, RDMA_WRITE, .fields = FIELD_GATHER | FIELD_RDMA | FIELD_IMMEDIATE,
           .qp_types = CONNECTED, .send_flags = WRITE_FLAGS | IBV_SEND_SOLICITED,
           .remote_access = IBV_ACCESS_REMOTE_WRITE, .takes_receive = true),
    OPCODE(SEND, SEND, .fields = FIELD_GATHER, .qp_types = CONNECTED | DATAGRAM | RAW,
           .send_flags = SEND_FLAGS, .takes_receive = true),
    OPCODE(SEND_WITH_IMM, SEND, .fields = FIELD_GATHER | FIELD_IMMEDIATE,
           .qp_types = CONNECTED | DATAGRAM, .send_flags = SEND_FLAGS, .takes_receive = true),
    OPCODE(RDMA_READ, RDMA_READ, .fields = FIELD_SCATTER | FIELD_RDMA, .qp_types = RELIABLE,
           .send_flags = ANY_FLAGS, .local_access = IBV_ACCESS_LOCAL_WRITE,
           .remote_access = IBV_ACCESS_REMOTE_READ),
    OPCODE(ATOMIC_CMP_AND_SWP, COMP_SWAP, .fields = FIELD_SCATTER | FIELD_ATOMIC | FIELD_SWAP,
           .qp_types = RELIABLE, .send_flags = ANY_FLAGS, .local_access = IBV_ACCESS_LOCAL_WRITE,
           .remote_access = IBV_ACCESS_REMOTE_ATOMIC),
    OPCODE(ATOMIC_FETCH_AND_ADD, FETCH_ADD, .fields = FIELD_SCATTER | FIELD_ATOMIC,
           .qp_types = RELIABLE, .send_flags = ANY_FLAGS, .local_access = IBV_ACCESS_LOCAL_WRITE,
           .remote_access = IBV_ACCESS_REMOTE_ATOMIC),
    OPCODE(LOCAL_INV, LOCAL_INV, .fields = FIELD_INVALIDATE, .qp_types = CONNECTED,
           .send_flags = ANY_FLAGS),
    OPCODE(BIND_MW, BIND_MW, .fields = FIELD_BIND, .qp_types = CONNECTED, .send_flags = ANY_FLAGS),
    OPCODE(SEND_WITH_INV, SEND, .fields = FIELD_GATHER | FIELD_INVALIDATE, .qp_types = CONNECTED,
           .send_flags = SEND_FLAGS, .takes_receive = true),
    OPCODE(TSO, TSO, .fields = FIELD_GATHER | FIELD_TSO, .qp_types = DATAGRAM | RAW,
           .send_flags = ANY_FLAGS | IBV_SEND_IP_CSUM),
    /* Only ibv_wr_atomic_write can post it, and that takes the eight bytes by address. */
    OPCODE(ATOMIC_WRITE, ATOMIC_WRITE, .fields = FIELD_RDMA, .qp_types = RELIABLE,
           .send_flags = WRITE_FLAGS, .remote_access = IBV_ACCESS_REMOTE_WRITE),
};
