/* Probes on the kernel's RDMA drivers, through which every kernel user posts and polls. */
#pragma once

#include "base/error.h"
#include "base/vector.h"
#include "rdma/kernel/kernel_event.h"

struct verbs_probes;

typedef void kernel_event_taker(void *context, const struct kernel_event *event);

/*
 * On each driver that is loaded now; one that cannot be probed adds a note to `gaps`. The kernel
 * removes the probes when this process ends.
 */
struct error *verbs_probes_open(kernel_event_taker *take, void *context, string_vector *gaps,
                                struct verbs_probes **probes);
void verbs_probes_free(struct verbs_probes *probes);
DEFINE_CLEANUP(struct verbs_probes, verbs_probes_free)

/* The drivers' modules. */
const string_vector *verbs_probes_drivers(const struct verbs_probes *probes);
/* Hands over the events that are waiting, in order. */
void verbs_probes_drain(struct verbs_probes *probes);
/* How often events have been missed so far. */
uint64_t verbs_probes_losses(const struct verbs_probes *probes);
/* Whether the function is one of the drivers' own for posting, or a variant of one. */
bool verbs_probes_is_post(const struct verbs_probes *probes, const char *function);
/* Return addresses, innermost first, and then zeroes. */
void verbs_probes_stack(const struct verbs_probes *probes, int32_t stack,
                        uint64_t addresses[static KERNEL_STACK_DEPTH]);
