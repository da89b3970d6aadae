/*
 * Sees a program's region calls through the prctl tracepoint, which needs privilege but changes
 * nothing in the program, and also works on one that is already running.
 *
 * A tracepoint does not wait for its reader, while counters must be read before the caller goes
 * on. So a helper process has a real-time thread on each CPU. The tracepoint wakes it, and it takes
 * the CPU from the caller before that has left the kernel.
 */
#pragma once

#include "os/helper_process.h"
#include "record/regions/prctl/reader.h"
#include "record/settings/region_settings.h"

/* Starts as PRCTL_WATCH_INIT. */
struct prctl_watch {
    struct helper_process helper;
    bool has_missed_regions; /* a header of version 1 has given up, since its call was not held */
};

#define PRCTL_WATCH_INIT              \
    {                                 \
        .helper = HELPER_PROCESS_INIT \
    }

/* Call before starting threads. Appends a link for each CPU, which the caller closes. */
struct error *prctl_watch_open(struct prctl_watch *watch, const struct prctl_watch_plan *plan,
                               u32_vector *links);
/* Handles the calls that have come on one link. False once the helper has gone. */
bool prctl_watch_serve(struct prctl_watch *watch, int link, bool has_thread_scope,
                       mark_handler *handler, void *context);
/* Call after shutting the links. All zero if it was not open. Adds the 32-bit files that ran. */
struct prctl_watch_flaws prctl_watch_stop(struct prctl_watch *watch, string_vector *unseen_files);
void prctl_watch_cleanup(struct prctl_watch *watch);
