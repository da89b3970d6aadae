/* A transport with one registered region and no network, for tests to give a host of their own. */
#pragma once

#include "base/alloc.h"
#include "rdma/softdev/transport/queue_pair.h"
#include "rdma/softdev/transport/transport.h"
#include "rdma/spec/qp_move.h"

enum { RIG_QKEY = 0x1234, RIG_SGES = 3, RIG_INLINE = 300, RIG_START = 0x10000 };

struct rig {
    struct transport transport;
    struct roce_counters counters;
    struct grant region; /* requests address it from RIG_START */
    uint8_t *memory;
    uint8_t room[PACKET_MAX_SIZE];
};

static inline uint8_t *rig_room(void *rig)
{
    return ((struct rig *)rig)->room;
}

static inline bool rig_load(void *rig, void *to, uintptr_t from, size_t size)
{
    (void)rig;
    memcpy(to, (const void *)from, size); /* NOLINT(performance-no-int-to-ptr) */
    return true;
}

static inline bool rig_store(void *rig, uintptr_t to, const void *from, size_t size)
{
    return rig_load(rig, (void *)to, (uintptr_t)from, size); /* NOLINT(performance-no-int-to-ptr) */
}

static inline void rig_open(struct rig *rig, const struct transport_host *calls, uint32_t address,
                            size_t size)
{
    *rig = (struct rig){.memory = xcalloc(size, 1)};
    struct transport *transport = &rig->transport;
    transport_init(transport);
    transport->calls = calls;
    transport->host = rig;
    transport->address.s_addr = address;
    transport->datagram_mtu = 256;
    transport->window = 64;
    transport->counters = &rig->counters;
    rig->region = (struct grant){
        .domain = rig,
        .access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | REMOTE_ACCESS,
        .start = RIG_START,
        .length = size,
        .memory = (uintptr_t)rig->memory,
    };
    keys_add(&transport->keys, &rig->region);
}

static inline void rig_close(struct rig *rig)
{
    transport_cleanup(&rig->transport);
    free(rig->memory);
}

static inline void rig_add_qp(struct rig *rig, struct queue_pair *qp, enum ibv_qp_type type,
                              uint32_t depth)
{
    struct qp_shape shape = {
        .type = type, .domain = rig, .cap = {depth, depth, RIG_SGES, RIG_SGES, RIG_INLINE}};
    qp_init(qp, &rig->transport, &shape);
}

/* Takes it to RTS. `attr` gives the peer's queue pair, the PSNs and the retries. */
static inline bool rig_connect(struct queue_pair *qp, uint32_t peer, struct ibv_qp_attr attr)
{
    attr.port_num = attr.ah_attr.port_num = attr.ah_attr.is_global = 1;
    attr.ah_attr.grh.dgid.raw[10] = attr.ah_attr.grh.dgid.raw[11] = 0xff;
    memcpy(attr.ah_attr.grh.dgid.raw + 12, &peer, sizeof(peer));
    attr.qp_access_flags = REMOTE_ACCESS;
    attr.qkey = RIG_QKEY;
    attr.path_mtu = IBV_MTU_256;
    attr.max_dest_rd_atomic = ROCE_MAX_READS;
    for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++) {
        struct qp_move move = qp_move(qp->type, qp->attr.qp_state, attr.qp_state);
        if (qp_modify(qp, &attr, IBV_QP_STATE | move.required))
            return false;
    }
    return true;
}
