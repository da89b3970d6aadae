/* Carries out `--fault` on packets, between the transport and the wire. All need the device's lock.
 */
#pragma once

#include "rdma/softdev/faults.h"

/* For the datagram that is in wire_room. */
void fault_injection_send(struct in_addr to, size_t size, struct fate fate);
/* Sends what was held back until `time` or earlier. */
void fault_injection_release(uint64_t time);
uint64_t fault_injection_next_release(void);
void fault_injection_forget(void);
