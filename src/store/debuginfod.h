/* Asks the servers in DEBUGINFOD_URLS. Thread-safe: one fetch runs at a time. */
#pragma once

#include "base/build_id.h"
#include "base/error.h"

struct debuginfod;

/* NULL if no server is set. */
struct debuginfod *debuginfod_new(void);
void debuginfod_free(struct debuginfod *servers);

enum debuginfod_kind { FETCH_BINARY, FETCH_DEBUG };

/*
 * Gives the path of a downloaded file. `name` is for the progress line. A server that is found dead
 * is not asked again.
 */
struct error *debuginfod_fetch(struct debuginfod *servers, enum debuginfod_kind kind,
                               const struct build_id *id, const char *name, char **path);

struct fetch_progress {
    const char *name;
    uint64_t start_time;  /* monotonic */
    uint64_t done, total; /* bytes; 0 if not known */
    bool has_ended;
};

/* For all fetches of the process. The hook is called on the fetching thread. */
void debuginfod_on_progress(void (*hook)(const struct fetch_progress *progress));
