/* Sends and receives MADs on queue pair 1, through a context that the checker does not see. */
#pragma once

#include "rdma/softdev/cm/protocol/machine.h"

struct mad_port;

/* NULL, with errno set, on failure. */
struct mad_port *mad_port_open(struct ibv_device *device);
void mad_port_close(struct mad_port *port);
struct in_addr mad_port_address(const struct mad_port *port);
/* Readable when mad_port_deliver has work. */
int mad_port_fd(const struct mad_port *port);
void mad_port_deliver(struct mad_port *port, struct cm_machine *machine);
/* A struct cm_host's. A MAD that cannot be sent counts as lost on the way. */
void mad_port_send(void *port, struct in_addr to, const uint8_t mad[CM_MAD_SIZE]);
