/* How a recorded run ended, as Sonde's own section of the file keeps it. */
#pragma once

#include "base/json.h"

enum run_end_kind {
    END_NOT_KNOWN, /* perf's file, an unfinished one, or one from the middle of a series */
    END_EXIT,
    END_SIGNAL,
    END_INTERRUPTED, /* the user stopped a program that Sonde had started */
    END_STOPPED,     /* the user stopped the recording of what runs on */
    END_DURATION,
    END_TARGETS_GONE,
    END_KINDS,
};

struct run_end {
    enum run_end_kind kind;
    int number; /* the exit status or the signal */
};

/* JSON's null if the end is not known. */
json_t *run_end_to_json(struct run_end end);
struct run_end run_end_from_json(const json_t *json);
/* A clause such as "the program exited with status 1"; empty if not known. To be freed. */
char *run_end_text(struct run_end end);
/* Whether the program may have left part of its work undone. */
bool run_end_is_failure(struct run_end end);
