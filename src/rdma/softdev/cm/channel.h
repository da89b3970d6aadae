/* Event channels. Callers hold the lock, except in channel_wait. */
#pragma once

#include "rdma/softdev/cm/state.h"

struct cm_event {
    struct rdma_cm_event public;
    struct cm_id *owner; /* whose destruction waits for it: for a request, the listener */
    struct cm_event *next;
    uint8_t data[CM_MAX_DATA_SIZE];
};

/* NULL, with errno set, if there are no descriptors left. */
struct rdma_event_channel *channel_open(void);
void channel_close(struct rdma_event_channel *channel);
/* 0 if it can be used, EBADF if it was closed, EACCES if it is from before a fork. */
int channel_check(struct rdma_event_channel *channel);

/* Queues an event on the id's channel. The caller may add to it until it unlocks. */
struct cm_event *channel_post(struct cm_id *id, enum rdma_cm_event_type type, int status);
struct cm_event *channel_take(struct rdma_event_channel *channel);
/* Waits as a read of the descriptor would, until there may be an event. Returns 0 or an errno. */
int channel_wait(int fd);

/*
 * Moves the id's queued events to another channel, or drops them if that is NULL. Requests that a
 * listener has not yet been given go with it.
 */
void channel_move_events(struct cm_id *id, struct rdma_event_channel *to);
