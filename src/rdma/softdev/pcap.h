/*
 * A capture of RoCEv2 packets, as Ethernet frames in a pcap file. Any number of devices append to
 * one file, and a packet between two of them is written once, by its sender.
 */
#pragma once

#include "base/error.h"

#include <netinet/in.h>
#include <sys/uio.h>

/* Before the program starts: empties the file, unless a capture into it is still running. */
struct error *roce_pcap_begin(const char *path, int *fd, bool *lacks_room);
/* After it ends: the last to finish removes records that a kill left half written. Closes `fd`. */
void roce_pcap_finish(int fd);

struct roce_pcap;

/* For the device at the address `own`. NULL, with errno set, if the file cannot be opened. */
struct roce_pcap *roce_pcap_open(const char *path, struct in_addr own);
void roce_pcap_close(struct roce_pcap *pcap);

/* False, with errno set, for the one packet at which the file could take no more. */
bool roce_pcap_sent(struct roce_pcap *pcap, const struct sockaddr_in *from,
                    const struct sockaddr_in *to, struct iovec datagram);
bool roce_pcap_received(struct roce_pcap *pcap, const struct sockaddr_in *from,
                        const struct sockaddr_in *to, struct iovec datagram);
