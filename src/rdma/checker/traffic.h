/* The counts that the summary takes from a ledger at its process's end. */
#pragma once

#include "rdma/shared/shared_state.h"
#include "rdma/shared/summary.h"

void traffic_collect(struct verbs_summary *summary, const struct ledger *ledger,
                     double ns_per_tick);
