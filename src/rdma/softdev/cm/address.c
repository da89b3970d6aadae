#include "rdma/softdev/cm/address.h"

#include "base/alloc.h"
#include "rdma/softdev/cm/entries.h"

#include <ifaddrs.h>
#include <netdb.h>

bool endpoint_from_sockaddr(struct cm_endpoint *endpoint, const struct sockaddr *address)
{
    if (address->sa_family == AF_INET) {
        const struct sockaddr_in *v4 = (const struct sockaddr_in *)address;
        endpoint->address = mapped_address(v4->sin_addr);
        endpoint->port = ntohs(v4->sin_port);
    } else if (address->sa_family == AF_INET6) {
        const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)address;
        endpoint->address = v6->sin6_addr;
        endpoint->port = ntohs(v6->sin6_port);
    }
    return address->sa_family == AF_INET || address->sa_family == AF_INET6;
}

void endpoint_to_sockaddr(const struct cm_endpoint *endpoint, struct sockaddr_storage *address)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET,
                             .sin_port = htons(endpoint->port),
                             .sin_addr = endpoint_v4(endpoint)};
    struct sockaddr_in6 v6 = {
        .sin6_family = AF_INET6, .sin6_port = v4.sin_port, .sin6_addr = endpoint->address};
    memset(address, 0, sizeof(*address));
    if (endpoint_is_v4(endpoint))
        memcpy(address, &v4, sizeof(v4));
    else
        memcpy(address, &v6, sizeof(v6));
}

struct in6_addr loopback_address(bool is_v4)
{
    return is_v4 ? mapped_address((struct in_addr){htonl(INADDR_LOOPBACK)}) : in6addr_loopback;
}

bool endpoint_is_on_this_host(const struct cm_endpoint *endpoint)
{
    if (IN6_IS_ADDR_LOOPBACK(&endpoint->address) ||
        (endpoint_is_v4(endpoint) && is_loopback(endpoint_v4(endpoint))))
        return true;
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) < 0)
        return false;
    bool is_found = false;
    for (struct ifaddrs *each = interfaces; each && !is_found; each = each->ifa_next) {
        struct cm_endpoint own;
        is_found = each->ifa_addr && endpoint_from_sockaddr(&own, each->ifa_addr) &&
                   IN6_ARE_ADDR_EQUAL(&own.address, &endpoint->address);
    }
    freeifaddrs(interfaces);
    return is_found;
}

static void set_end(struct rdma_addrinfo *info, bool is_source, const struct sockaddr *address,
                    socklen_t size)
{
    struct sockaddr **end = is_source ? &info->ai_src_addr : &info->ai_dst_addr;
    if (*end || !size)
        return;
    *end = xmemdup(address, size);
    *(is_source ? &info->ai_src_len : &info->ai_dst_len) = size;
    info->ai_family = info->ai_family ?: address->sa_family;
}

int roce_rdma_getaddrinfo(const char *node, const char *service, const struct rdma_addrinfo *hints,
                          struct rdma_addrinfo **result)
{
    if (!node && !service && !hints)
        return rdma_seterrno(EINVAL);
    struct rdma_addrinfo wish = hints ? *hints : (struct rdma_addrinfo){0};
    if (wish.ai_family == AF_IB)
        return rdma_seterrno(EOPNOTSUPP);
    bool is_passive = wish.ai_flags & RAI_PASSIVE;
    bool is_datagram = wish.ai_qp_type == IBV_QPT_UD || wish.ai_port_space == RDMA_PS_UDP;
    struct rdma_addrinfo info = {
        .ai_flags = wish.ai_flags,
        .ai_qp_type = wish.ai_qp_type ?: (is_datagram ? IBV_QPT_UD : IBV_QPT_RC),
        .ai_port_space = wish.ai_port_space ?: (is_datagram ? RDMA_PS_UDP : RDMA_PS_TCP),
    };
    if (node || service) {
        struct addrinfo *found,
            query = {
                .ai_flags = (is_passive ? AI_PASSIVE : 0) |
                            (wish.ai_flags & RAI_NUMERICHOST ? AI_NUMERICHOST : 0),
                .ai_family = wish.ai_family,
                .ai_socktype = is_datagram ? SOCK_DGRAM : SOCK_STREAM,
            };
        int failure = getaddrinfo(node, service, &query, &found);
        if (failure)
            return failure;
        set_end(&info, is_passive, found->ai_addr, found->ai_addrlen);
        freeaddrinfo(found);
    }
    set_end(&info, true, wish.ai_src_addr, wish.ai_src_len);
    set_end(&info, false, wish.ai_dst_addr, wish.ai_dst_len);
    info.ai_family = info.ai_family ?: wish.ai_family;
    *result = xmemdup(&info, sizeof(info));
    return 0;
}

void roce_rdma_freeaddrinfo(struct rdma_addrinfo *info)
{
    while (info) {
        struct rdma_addrinfo *next = info->ai_next;
        free(info->ai_src_addr);
        free(info->ai_dst_addr);
        free(info);
        info = next;
    }
}
