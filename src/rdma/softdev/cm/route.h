/* Binding ids to ports, and finding the device behind an address. */
#pragma once

#include "rdma/softdev/cm/state.h"

/*
 * A struct cm_host's. Looks up who has the id's remote port now, and shows the program that path.
 * If nobody on this host has it, that is our own device, which rejects it as any other would.
 */
struct in_addr route_request(void *owner, struct cm_message *request);
