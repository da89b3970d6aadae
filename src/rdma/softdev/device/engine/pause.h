/*
 * RoCE expects a network that pauses a sender rather than lose its packets, and UC and UD never
 * send twice. On loopback the kernel tells how full a peer's socket is, which serves as that pause.
 * These need the device's lock.
 */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

/* As `may_send` in struct transport_host. */
bool pause_allows(void *unused, struct in_addr to);
/* In a forked child. */
void pause_forget(void);
