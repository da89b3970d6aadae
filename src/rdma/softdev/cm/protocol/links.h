/* A connection manager's connections, and which of them a message is for. */
#pragma once

#include "base/vector.h"
#include "rdma/softdev/cm/protocol/message.h"

enum cm_state {
    CM_REQ_SENT,
    CM_REQ_RECEIVED,
    CM_REP_SENT,
    CM_REP_RECEIVED,
    CM_ESTABLISHED,
    CM_DREQ_SENT,
    CM_DREQ_RECEIVED,
    CM_TIME_WAIT,
    CM_CLOSED,
};

/* One end of a connection, or of a question about a datagram service. */
struct cm_link {
    void *owner; /* the host's; NULL once released */
    enum cm_state state;
    struct in_addr peer;
    uint32_t id, peer_id;
    uint32_t psn;
    bool is_passive;
    struct cm_message request, reply;

    bool wants_disconnect, was_asked_to_wait, is_peer_lost, needs_route;
    uint64_t waited_for_listener;
    uint64_t resend_at, resend_interval, deadline;
    size_t place; /* among all links */
};

static inline const struct cm_message *cm_peer_offer(const struct cm_link *link)
{
    return link->is_passive ? &link->request : &link->reply;
}

/* Zero-initialised is empty. */
struct cm_links {
    VECTOR(struct cm_link *) all;
    void *by_id, *by_peer_id; /* search trees of the listed links; the second, of passive ones */
};

/* Returns a listed copy. */
struct cm_link *cm_links_add(struct cm_links *links, const struct cm_link *link);
/* Frees a link that is not listed. The last of `all` takes its place. */
void cm_links_remove(struct cm_links *links, struct cm_link *link);
void cm_links_cleanup(struct cm_links *links);

/* Messages find a link while it is listed. Its id must not change meanwhile. */
void cm_links_list(struct cm_links *links, struct cm_link *link);
void cm_links_unlist(struct cm_links *links, struct cm_link *link);
struct cm_link *cm_links_find(const struct cm_links *links, struct in_addr from,
                              const struct cm_message *message);
