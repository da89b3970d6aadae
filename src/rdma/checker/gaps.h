/* Adds to the summary what of a run was not checked, and why. */
#pragma once

#include "base/intern.h"
#include "rdma/checker/session.h"
#include "rdma/shared/summary.h"

/* At the end of the shared state's process, or of the run. */
void gaps_collect(struct verbs_summary *summary, const struct shared_state *shared, bool is_live);
void gaps_add_failed_shared_state(struct verbs_summary *summary, const struct session *session);
/* Looks for users of verbs that are out of sight among the programs that were started. */
void gaps_check_started(struct verbs_summary *summary, const struct session *session,
                        struct intern_table *seen);
/* The same for the program that `sonde` started, last of all. A run without a device is not clean.
 */
void gaps_check_command(struct verbs_summary *summary, const char *program, bool has_seen_device);
