/* How a recorded run ended, as Sonde's own section of the file keeps it. */
#pragma once

#include "base/format/json.h"

enum run_end_kind {
    END_NOT_KNOWN, /* perf's file, an unfinished one, or one from the middle of a series */
    END_EXIT,
    END_SIGNAL,
    END_INTERRUPTED, /* the user stopped a program that Sonde had started */
    END_STOPPED,     /* the user stopped the recording of what runs on */
    END_DURATION,
    END_TARGETS_GONE, /* and the kernel did not say how; it did for those that follow */
    END_TARGET_EXIT,
    END_TARGET_SIGNAL,
    END_KINDS,
};

struct run_end {
    enum run_end_kind kind;
    int number;        /* the exit status or the signal */
    uint64_t duration; /* that --duration gave, in nanoseconds; 0 if not known */
};

static inline bool run_end_is_by_signal(struct run_end end)
{
    return end.kind == END_SIGNAL || end.kind == END_TARGET_SIGNAL;
}

/* JSON's null if the end is not known. */
json_t *run_end_to_json(struct run_end end);
struct run_end run_end_from_json(const json_t *json);
/* A clause such as "the program exited with status 1"; empty if not known. To be freed. */
char *run_end_text(struct run_end end);
/* Whether the program may have left part of its work undone. */
bool run_end_is_failure(struct run_end end);
/* False if one of two runs was cut off where the other was not, or at another time. */
bool run_ends_are_alike(struct run_end first, struct run_end second);
