/* The posting of requests, by ibv_post_send and by the ibv_wr_* calls. */
#pragma once

#include "rdma/softdev/device/engine/objects.h"

void post_fill_tables(struct verbs_context *context);
/* Lets the queue pair take the builders in `send_ops`. Its batch is freed with free. */
void post_enable_builders(struct soft_qp *qp, uint64_t send_ops);
