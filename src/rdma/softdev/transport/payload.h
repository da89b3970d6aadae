/* Moves bytes between packets and registered memory. Keys are checked on every call. */
#pragma once

#include "rdma/softdev/transport/state.h"

struct scatter_list {
    struct key_user user;
    const struct ibv_sge *entries;
    uint32_t count;
    unsigned access;
};

static inline uint64_t entries_length(const struct ibv_sge *entries, uint32_t count)
{
    uint64_t length = 0;
    for (uint32_t i = 0; i < count; i++)
        length += entries[i].length;
    return length;
}

/* Empty entries need no valid key. */
bool scatter_list_allowed(const struct transport *transport, struct scatter_list list);
bool scatter_list_load(const struct transport *transport, struct scatter_list list, uint64_t offset,
                       void *to, size_t size);
bool scatter_list_store(const struct transport *transport, struct scatter_list list,
                        uint64_t offset, struct bytes from);

/* A packet that has its headers, and waits for its payload at `payload`. */
struct outgoing {
    uint8_t *datagram, *payload;
    size_t size;
};

/* Fills in the service, the P_Key and a connected queue pair's destination. */
struct outgoing outgoing_start(struct queue_pair *qp, struct packet *packet);
void outgoing_send(struct queue_pair *qp, struct outgoing outgoing, struct in_addr to, bool fresh);
