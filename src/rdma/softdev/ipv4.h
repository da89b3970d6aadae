/* RoCEv2 names a port by its IPv4 address, in the mapped form of IPv6. */
#pragma once

#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <stdbool.h>

static inline struct in6_addr mapped_address(struct in_addr address)
{
    return (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), address.s_addr}};
}

static inline union ibv_gid gid_of_address(struct in_addr address)
{
    union ibv_gid gid;
    memcpy(gid.raw, mapped_address(address).s6_addr, sizeof(gid));
    return gid;
}

static inline bool is_loopback(struct in_addr address)
{
    return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}
