/* The end of requests: their completions, and the flush that follows an error. */
#pragma once

#include "rdma/softdev/transport/state.h"

/* Takes the oldest request off the send queue. */
void complete_request(struct queue_pair *qp, enum ibv_wc_status status);
/* Completes the receive that the responder holds. Fills in the ids. */
void complete_receive(struct queue_pair *qp, struct ibv_wc wc, bool solicited);

/* Takes up to `packets` of this queue pair out of the transport's in_flight. */
void refund_packets(struct queue_pair *qp, uint64_t packets);
/* Stops the requester and forgets what it had under way, but not the queued requests. */
void halt_requester(struct queue_pair *qp);

/* Completes all that the state no longer lets run. */
void flush_queues(struct queue_pair *qp);
/* Moves to IBV_QPS_ERR or IBV_QPS_SQE, and flushes. */
void enter_error_state(struct queue_pair *qp, enum ibv_qp_state state);
