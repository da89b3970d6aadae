/*
 * Which process's device has which rdma_cm port, among one user's processes in one network
 * namespace. An entry is the name of an abstract Unix socket, so it ends with its process, and
 * can be read while that process is stopped. Callers hold the connection manager's lock.
 */
#pragma once

#include "rdma/softdev/cm/protocol/message.h"

/* Returns a descriptor that is readable when registry_serve has work, or -1 with errno set. */
int registry_open(struct in_addr device);
/* Closes every descriptor and tells nobody, as a forked child must. */
void registry_close(void);
/* Calls `lose` for each watched device whose process has ended. */
void registry_serve(void (*lose)(struct in_addr device));

/* Returns the claim, or -1 with errno set: EADDRINUSE if an entry overlaps. */
int registry_claim(uint16_t port_space, const struct cm_endpoint *endpoint);
void registry_release(int claim);
/*
 * Finds an entry that overlaps `endpoint`: for one address, the entry that receives for it. The
 * kernel's list may skip one while other sockets close, so a miss is worth asking about again.
 */
bool registry_find(uint16_t port_space, const struct cm_endpoint *endpoint, struct in_addr *device);
/* Only to explain a refusal: other users' ports are not reached. */
bool registry_find_other_user(uint16_t port_space, uint16_t port, uid_t *user);

/* Does nothing for a device that is not in the registry. */
void registry_watch(struct in_addr device);
