/* The receiving half of a queue pair: it carries out the peer's requests, in order and once. */
#pragma once

#include "rdma/softdev/transport/state.h"

void responder_receive(struct queue_pair *qp, const struct packet *request);
void responder_receive_datagram(struct queue_pair *qp, const struct packet *request,
                                const struct iphdr *header);
/* Sends the ACK that it owes, if any. One covers all the packets since the last. */
void responder_acknowledge(struct queue_pair *qp);
