/* The prctl calls by which a program says what to measure, however Sonde comes to see them. */
#pragma once

#include "perfdata/records/record.h"

enum { MAX_REGION_NAME = 255, PRCTL_ARGUMENTS = 5 };

struct region_call {
    int32_t pid, tid;
    uint64_t arguments[PRCTL_ARGUMENTS];
};

/* Whether <sonde/region.h> made it. The kernel rejects those. */
bool region_call_is_request(const struct region_call *call);
/* Whether its caller must wait: for its name to be read, or to succeed before it gives up. */
bool region_call_needs_hold(const struct region_call *call);
/* The caller must not have run on. False for a request from a later version of the header. */
bool region_call_to_mark(const struct region_call *call, bool has_thread_scope,
                         char name[static MAX_REGION_NAME + 1], struct mark_record *mark);

/* Tells the header to go on with its requests though they fail. False for version 1 of it. */
bool region_call_encourage(const struct region_call *call);
/* The same for every use of the header in a running process, which may have given up long ago. */
void region_calls_revive(int pid);
