/*
 * Stands in for a kernel module. mock_kernel.c calls each CASE, which faults at the marked line.
 * The products keep gcc from giving a load the line of the return.
 */
#include "mock_module.h"

__attribute__((used, section(".modinfo"))) static const char info[] =
    "intree=Y\0vermagic=" RELEASE " SMP ";

struct peer {
    long address[3];
    long port;
};

struct slot {
    long id, length;
};

struct link {
    struct link *next, *previous;
};

typedef struct {
    long owner, depth;
} lock_t;

struct connection {
    long id;
    struct peer *peer;
    struct {
        long sent, dropped;
    } stats;
    struct slot slots[4];
    unsigned char flags, is_open : 1, is_draining : 1;
    union {
        long key;
        long tag;
    };
    struct link link;
};

struct send_wr {
    long id, opcode;
};

struct rdma_wr {
    struct send_wr wr;
    long remote_addr;
};

struct ib_atomic_wr {
    struct send_wr wr;
    long remote_addr, addend;
};

struct peer *default_peer;

CASE(direct, struct peer *peer)
{
    return peer->port * 9; /* mark: direct */
}

CASE(written, struct peer *peer)
{
    return peer->port = 4791; /* mark: written */
}

INLINED long port_of(const struct connection *connection)
{
    return connection->peer->port * 9; /* mark: chained */
}

CASE(chained, struct connection *connection)
{
    return port_of(connection); /* mark: chained caller */
}

CASE(nested, struct connection *connection)
{
    return connection->stats.dropped * 9; /* mark: nested */
}

CASE(element, struct connection *connection)
{
    return connection->slots[2].length * 9; /* mark: element */
}

CASE(indexed, struct connection *connection)
{
    return connection->slots[sink & 3].length * 9; /* mark: indexed */
}

CASE(bits, struct connection *connection)
{
    return connection->is_draining; /* mark: bits */
}

CASE(overlaid, struct connection *connection)
{
    return connection->tag * 9; /* mark: overlaid */
}

CASE(global, void *unused)
{
    return default_peer->port * 9; /* mark: global */
}

CASE(after_call, struct connection *connection)
{
    struct peer *peer = connection->peer;
    opaque(connection);
    return peer->port * 9; /* mark: after_call */
}

CASE(walked, struct link *head)
{
    long count = 0;
    for (struct link *link = head->next; link != head; link = link->previous) /* mark: walked */
        count++;
    return count;
}

CASE(unnamed_type, lock_t *lock)
{
    return lock->depth * 9; /* mark: unnamed_type */
}

CASE(untyped, void *data)
{
    return ((struct peer *)data)->port * 9; /* mark: untyped */
}

INLINED struct rdma_wr *rdma_wr(struct send_wr *wr)
{
    return (struct rdma_wr *)wr;
}

#define atomic_wr(wr) ((struct ib_atomic_wr *)(wr))

CASE(traceless_cast, struct send_wr *request)
{
    return atomic_wr(request)->remote_addr * 9;
}

CASE(downcast, struct send_wr *request)
{
    if (request->opcode)
        return sink = atomic_wr(request)->addend;
    return rdma_wr(request)->remote_addr * 9; /* mark: downcast */
}

/* The rest end in a call, whose return address belongs to another line or function. */

INLINED void warn_inline(void)
{
    warn(); /* mark: returning */
}

CASE(returning, void *unused)
{
    warn_inline(); /* mark: returning caller */
    return sink;
}

CASE(ending, void *unused)
{
    stop(); /* mark: ending */
}

__attribute__((section(".init.text"))) CASE(starting, void *unused)
{
    warn(); /* mark: starting */
    return sink;
}

static CASE(twin, void *unused)
{
    warn(); /* mark: twin */
    return sink;
}

static CASE(equal_twin, void *unused)
{
    warn(); /* mark: equal_twin */
    return sink;
}
