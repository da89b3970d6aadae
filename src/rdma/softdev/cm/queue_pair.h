/* Moves the queue pair that an id manages, if it has one. Needs the lock. 0 or an errno. */
#pragma once

#include "rdma/softdev/cm/state.h"

int queue_pair_connect(struct cm_id *id);
int queue_pair_fail(struct cm_id *id);
