/* What must not happen to a request's memory before its completion. */
#pragma once

#include "rdma/preload/state/queues.h"

/* With the objects' mutex. Reports a request that uses the region between these addresses. */
void check_not_in_flight(const struct checked_region *region, uint64_t start, uint64_t end,
                         enum rule rule, const struct verbs_call *call);
/* For --check-buffers: at the post, and at the completion. */
void remember_buffers(struct checked_request *request);
void check_buffers(const struct work_queue *queue, const struct checked_request *request,
                   struct caller poller);
