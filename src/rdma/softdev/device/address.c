#include "rdma/softdev/device/address.h"

#include "rdma/softdev/device/engine/objects.h"
#include "rdma/softdev/device/entries.h"
#include "rdma/softdev/ipv4.h"
#include "rdma/softdev/transport/queue_pair.h"

void explain_ah_attr(const struct ibv_ah_attr *attr)
{
    struct in_addr address;
    if (!attr->is_global)
        DEVICE_SAY_ONCE(
            "a RoCE peer is named by its GID, not by a LID: set ah_attr.is_global. Give "
            "the ibv_*_pingpong programs `-g 0`");
    else if (attr->port_num == ROCE_PORT_NUMBER && attr->grh.sgid_index < ROCE_GIDS &&
             !ah_attr_address(attr, &address))
        DEVICE_SAY_ONCE("the peer's GID must be an IPv4 one, of the form ::ffff:192.0.2.1");
}

struct ibv_ah *roce_ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    struct address_handle handle = {.verbs = {.context = pd->context, .pd = pd}};
    if (!ah_attr_address(attr, &handle.address)) {
        explain_ah_attr(attr);
        return refused(EINVAL);
    }
    DEVICE_SCOPE();
    domain_of(pd)->users++;
    return xmemdup(&handle, sizeof(handle));
}

int roce_ibv_destroy_ah(struct ibv_ah *ah)
{
    DEVICE_SCOPE();
    domain_of(ah->pd)->users--;
    free(ah);
    return 0;
}

int roce_ibv_init_ah_from_wc(struct ibv_context *context, uint8_t port, struct ibv_wc *wc,
                             struct ibv_grh *grh, struct ibv_ah_attr *attr)
{
    (void)context;
    struct iphdr header = {0};
    if (wc->wc_flags & IBV_WC_GRH)
        memcpy(&header, (char *)grh + RDMA_GRH_SIZE - sizeof(header), sizeof(header));
    if (header.version != IPVERSION || port != ROCE_PORT_NUMBER) {
        errno = EINVAL;
        return -1;
    }
    *attr = (struct ibv_ah_attr){.grh = {.dgid = gid_of_address((struct in_addr){header.saddr}),
                                         .hop_limit = header.ttl,
                                         .traffic_class = header.tos},
                                 .is_global = 1,
                                 .port_num = port};
    return 0;
}

struct ibv_ah *roce_ibv_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc, struct ibv_grh *grh,
                                          uint8_t port)
{
    struct ibv_ah_attr attr;
    return roce_ibv_init_ah_from_wc(pd->context, port, wc, grh, &attr)
               ? NULL
               : roce_ibv_create_ah(pd, &attr);
}
