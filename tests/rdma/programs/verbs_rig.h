/* Two queue pairs in one process, connected to each other through the first device. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum {
    BUFFER_SIZE = 8192,
    DEPTH = 16,
    QKEY = 7,
    ALL_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
                 IBV_ACCESS_REMOTE_ATOMIC,
    TO_INIT = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT,
    TO_RTR = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
             IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
    TO_RTS = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
             IBV_QP_MAX_QP_RD_ATOMIC,
};

#define MUST(condition) ((condition) ? (void)0 : (perror(#condition), exit(70)))

struct side {
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    char *buffer;
};

static struct ibv_context *context;
static struct ibv_pd *pd;
static union ibv_gid gid;
static int gid_index;
static struct ibv_send_wr *bad_send;
static struct ibv_recv_wr *bad_receive;

static inline void open_device(void)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    MUST(devices && devices[0] && (context = ibv_open_device(devices[0])));
    ibv_free_device_list(devices);
    MUST(pd = ibv_alloc_pd(context));
    /* The GID that holds an IPv4 address. */
    do
        MUST(ibv_query_gid(context, 1, gid_index, &gid) == 0);
    while ((gid.raw[0] || gid.raw[11] != 0xff) && ++gid_index);
}

static inline void close_device(void)
{
    MUST(ibv_dealloc_pd(pd) == 0 && ibv_close_device(context) == 0);
}

static inline char *new_buffer(void)
{
    return mmap(NULL, BUFFER_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* With `send_ops`, for the ibv_wr_* calls. */
static inline struct side make_side_on(struct ibv_cq *cq, struct ibv_srq *srq,
                                       enum ibv_qp_type type, uint64_t send_ops)
{
    struct side side = {.cq = cq, .buffer = new_buffer()};
    MUST(cq && (side.mr = ibv_reg_mr(pd, side.buffer, BUFFER_SIZE, ALL_ACCESS)));
    struct ibv_qp_init_attr_ex attr = {
        .send_cq = cq,
        .recv_cq = cq,
        .srq = srq,
        .cap = {DEPTH, DEPTH, 2, 2, 32},
        .qp_type = type,
        .pd = pd,
        .comp_mask = IBV_QP_INIT_ATTR_PD | (send_ops ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
        .send_ops_flags = send_ops};
    MUST(side.qp = ibv_create_qp_ex(context, &attr));
    return side;
}

static inline struct side make_side(enum ibv_qp_type type)
{
    return make_side_on(ibv_create_cq(context, 16 * DEPTH, NULL, NULL, 0), NULL, type, 0);
}

static inline void free_side(struct side *side)
{
    MUST(!side->qp || ibv_destroy_qp(side->qp) == 0);
    MUST(!side->cq || ibv_destroy_cq(side->cq) == 0);
    MUST(!side->mr || ibv_dereg_mr(side->mr) == 0);
    *side = (struct side){0};
}

static inline struct ibv_qp_attr attributes(enum ibv_qp_state state, uint32_t peer,
                                            union ibv_gid peer_gid)
{
    return (struct ibv_qp_attr){
        .qp_state = state,
        .path_mtu = IBV_MTU_1024,
        .qkey = QKEY,
        .dest_qp_num = peer,
        .qp_access_flags = ALL_ACCESS,
        .ah_attr = {.grh = {.dgid = peer_gid, .sgid_index = gid_index, .hop_limit = 1},
                    .is_global = 1,
                    .port_num = 1},
        .max_rd_atomic = 4,
        .max_dest_rd_atomic = 4,
        .min_rnr_timer = 1,
        .port_num = 1,
        .timeout = 17,
        .retry_cnt = 6,
        .rnr_retry = 1};
}

static inline void bring_up_with(struct ibv_qp *qp, struct ibv_qp_attr attr, enum ibv_qp_state last)
{
    bool is_datagram = qp->qp_type == IBV_QPT_UD;
    int masks[] = {0, TO_INIT | (is_datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS),
                   is_datagram ? IBV_QP_STATE : TO_RTR,
                   is_datagram ? IBV_QP_STATE | IBV_QP_SQ_PSN : TO_RTS};
    for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= last; attr.qp_state++)
        MUST(ibv_modify_qp(qp, &attr, masks[attr.qp_state]) == 0);
}

static inline void join(struct side *a, struct side *b)
{
    bring_up_with(a->qp, attributes(0, b->qp->qp_num, gid), IBV_QPS_RTS);
    bring_up_with(b->qp, attributes(0, a->qp->qp_num, gid), IBV_QPS_RTS);
}

static inline struct ibv_sge entry_of(const struct side *side, uint32_t length)
{
    return (struct ibv_sge){(uintptr_t)side->buffer, length, side->mr->lkey};
}

/* Signalled, and aimed at the start of the peer's buffer. */
static inline struct ibv_send_wr request(enum ibv_wr_opcode opcode, struct ibv_sge *entry,
                                         const struct side *peer)
{
    struct ibv_send_wr wr = {.wr_id = 1,
                             .sg_list = entry,
                             .num_sge = 1,
                             .opcode = opcode,
                             .send_flags = IBV_SEND_SIGNALED};
    wr.wr.rdma.remote_addr = (uintptr_t)peer->buffer;
    *(opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ? &wr.wr.atomic.rkey : &wr.wr.rdma.rkey) =
        peer->mr->rkey;
    return wr;
}

static inline void receive(const struct side *side, uint32_t length)
{
    struct ibv_sge entry = entry_of(side, length);
    MUST(ibv_post_recv(side->qp,
                       &(struct ibv_recv_wr){.wr_id = 100, .sg_list = &entry, .num_sge = 1},
                       &bad_receive) == 0);
}

static inline enum ibv_wc_status await(const struct side *side)
{
    struct ibv_wc wc;
    for (time_t end = time(NULL) + 60; ibv_poll_cq(side->cq, 1, &wc) == 0; usleep(50))
        MUST(time(NULL) < end);
    return wc.status;
}
