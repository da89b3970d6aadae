#include "rdma/softdev/transport/payload.h"

#include <sys/param.h>

bool scatter_list_allowed(const struct transport *transport, struct scatter_list list)
{
    uintptr_t memory;
    for (uint32_t i = 0; i < list.count; i++)
        if (list.entries[i].length &&
            !keys_translate(&transport->keys, list.user, list.entries[i], list.access, &memory))
            return false;
    return true;
}

/* Copies to `to`, or else from `from`. */
static bool copy(const struct transport *transport, struct scatter_list list, uint64_t offset,
                 uint8_t *to, const uint8_t *from, size_t size)
{
    size_t done = 0;
    for (uint32_t i = 0; i < list.count && done < size; i++) {
        struct ibv_sge entry = list.entries[i];
        if (offset >= entry.length) {
            offset -= entry.length;
            continue;
        }
        uintptr_t memory;
        if (!keys_translate(&transport->keys, list.user, entry, list.access, &memory))
            return false;
        size_t part = MIN(size - done, entry.length - offset);
        if (!(to ? transport->calls->load(transport->host, to + done, memory + offset, part)
                 : transport->calls->store(transport->host, memory + offset, from + done, part)))
            return false;
        done += part;
        offset = 0;
    }
    return done == size;
}

bool scatter_list_load(const struct transport *transport, struct scatter_list list, uint64_t offset,
                       void *to, size_t size)
{
    return copy(transport, list, offset, to, NULL, size);
}

bool scatter_list_store(const struct transport *transport, struct scatter_list list,
                        uint64_t offset, struct bytes from)
{
    return copy(transport, list, offset, NULL, from.data, from.size);
}

struct outgoing outgoing_start(struct queue_pair *qp, struct packet *packet)
{
    packet->service = qp->type;
    packet->pkey = DEFAULT_PKEY;
    if (qp->type != IBV_QPT_UD)
        packet->qp_number = qp->attr.dest_qp_num;
    uint8_t *datagram = qp->transport->calls->room(qp->transport->host);
    return (struct outgoing){datagram, packet_start(packet, datagram), packet->payload.size};
}

void outgoing_send(struct queue_pair *qp, struct outgoing outgoing, struct in_addr to, bool fresh)
{
    struct transport *transport = qp->transport;
    size_t size =
        packet_finish(outgoing.datagram, outgoing.payload + outgoing.size, transport->address, to);
    transport->counters->sent++;
    transport->calls->send(transport->host, qp, to, size, fresh);
}
