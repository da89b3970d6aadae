/* The device's version of each function of libibverbs that takes a device or one of its objects. */
#pragma once

#include "rdma/spec/newer_verbs.h"

/* The library exports this one, and declares it only to providers. */
int ibv_query_gid_type(struct ibv_context *context, uint8_t port, unsigned index, int *type);

#define ENTRY(name) extern __typeof__(name) roce_##name;
#include "rdma/softdev/device/entries.def"
#undef ENTRY
