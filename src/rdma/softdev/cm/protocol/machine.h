/*
 * One device's connection manager, as a state machine with no socket, clock or lock. Its host sets
 * `now` before each call, and calls cm_tick when `wake_at` has come.
 */
#pragma once

#include "rdma/softdev/cm/protocol/answers.h"
#include "rdma/softdev/cm/protocol/links.h"

#include <rdma/rdma_cma.h>

#define CM_NEVER UINT64_MAX

enum cm_admission { CM_ADMITTED, CM_NO_LISTENER, CM_BACKLOG_FULL };

/* None of these may call the machine. */
struct cm_host {
    void (*send)(void *context, struct in_addr to, const uint8_t mad[CM_MAD_SIZE]);
    /* A new request. To admit it, give the link an owner. */
    enum cm_admission (*admit)(void *context, struct cm_link *link);
    /* `message` is NULL if the event has no parameters. */
    void (*report)(void *owner, enum rdma_cm_event_type event, int status,
                   const struct cm_message *message);
    /* Before each try at a listener: addresses the request, and returns the device to ask. */
    struct in_addr (*route)(void *owner, struct cm_message *request);
    void *context;
};

/* The host fills in all up to `now`, with `wake_at` as CM_NEVER. */
struct cm_machine {
    struct cm_host host;
    struct in_addr address;
    uint64_t guid;
    enum ibv_mtu mtu;
    uint32_t last_id; /* start it at random, so that ids differ from an earlier process's */
    uint64_t listener_patience; /* how long to go on asking for a port that has no listener */
    uint64_t wake_at, now;

    struct cm_links links;
    struct cm_answers answers;
};

void cm_machine_cleanup(struct cm_machine *machine);
void cm_receive(struct cm_machine *machine, struct in_addr from, struct bytes mad);
void cm_tick(struct cm_machine *machine);
/* The peer's process has ended. Its links end once its last messages have had time to arrive. */
void cm_lose_peer(struct cm_machine *machine, struct in_addr peer);

/* Sends a REQ or SIDR_REQ, after filling in its ids, addresses and PSN. */
struct cm_link *cm_connect(struct cm_machine *machine, const struct cm_message *request,
                           void *owner);

/* These return false if the link's state does not allow the step. */
bool cm_accept(struct cm_machine *machine, struct cm_link *link, const struct cm_message *reply);
bool cm_reject(struct cm_machine *machine, struct cm_link *link, enum cm_reason reason,
               struct bytes data);
/* The active side confirms the reply; the passive side stops waiting for that. */
bool cm_establish(struct cm_machine *machine, struct cm_link *link);
bool cm_disconnect(struct cm_machine *machine, struct cm_link *link);

/* Ends whatever is under way, with no more reports. The machine frees the link. */
void cm_release(struct cm_machine *machine, struct cm_link *link);
