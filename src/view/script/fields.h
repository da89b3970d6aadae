/* Which fields `script` prints, as perf's -F chooses them. */
#pragma once

#include "perfdata/records/event.h"

enum script_field {
    FIELD_COMM = 1 << 0,
    FIELD_PID = 1 << 1,
    FIELD_TID = 1 << 2,
    FIELD_CPU = 1 << 3,
    FIELD_MISC = 1 << 4,
    FIELD_TIME = 1 << 5,
    FIELD_PERIOD = 1 << 6,
    FIELD_EVENT = 1 << 7,
    FIELD_TRACE = 1 << 8,
    FIELD_ADDR = 1 << 9,
    FIELD_DATA_SRC = 1 << 10,
    FIELD_WEIGHT = 1 << 11,
    FIELD_IP = 1 << 12,
    FIELD_SYM = 1 << 13,
    FIELD_SYMOFF = 1 << 14,
    FIELD_DSO = 1 << 15,
    FIELD_DSOFF = 1 << 16,
    FIELD_SRCLINE = 1 << 17,
    FIELD_BRSTACK = 1 << 18,
    FIELD_BRSTACKSYM = 1 << 19,
    FIELD_BRSTACKOFF = 1 << 20,
    BRANCH_FIELDS = FIELD_BRSTACK | FIELD_BRSTACKSYM | FIELD_BRSTACKOFF,
};

enum event_class { CLASS_HARDWARE, CLASS_SOFTWARE, CLASS_TRACEPOINT, CLASS_OTHER, EVENT_CLASSES };

/* Zero-initialised gives perf's defaults. */
struct field_choice {
    bool replaces_default;
    unsigned added, removed;
};

struct script_fields {
    struct field_choice by_class[EVENT_CLASSES];
};

/* One -F: "comm,tid", "+pid,-period", and either after "hw:", "sw:", "trace:" or "raw:". */
struct error *script_fields_parse(struct script_fields *fields, const char *text);
/* Appends the name of each field. */
void script_field_names(string_vector *names);
/* Those that the event's samples have. */
unsigned script_fields_for(const struct script_fields *fields, const struct event *event);
/* Fails if no event has a field that was asked for by name. `available` is the union of the above.
 */
struct error *script_fields_check(const struct script_fields *fields, unsigned available);
