/* Turns what the state machine hears into the program's events. These are a struct cm_host's. */
#pragma once

#include "rdma/softdev/cm/protocol/machine.h"

enum cm_admission incoming_admit(void *context, struct cm_link *link);
void incoming_report(void *owner, enum rdma_cm_event_type type, int status,
                     const struct cm_message *message);
