/* Handing events to the program. These take the lock. */
#pragma once

#include "rdma/softdev/cm/state.h"

/* Acknowledges the event that a synchronous id keeps from its last call. */
void events_drop_kept(struct rdma_cm_id *id);
/*
 * Ends a call that leads to an event, given its result so far. A synchronous id waits for the
 * event, keeps it, and fails if it tells of a failure.
 */
int events_complete(struct rdma_cm_id *id, int result);
