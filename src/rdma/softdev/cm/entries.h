/* The software device's version of each function of librdmacm. */
#pragma once

#include "rdma/spec/newer_verbs.h"

#include <rdma/rdma_verbs.h>
#include <rdma/rsocket.h>

#define ENTRY(name) extern __typeof__(name) roce_##name;
#include "rdma/softdev/cm/entries.def"
#undef ENTRY
