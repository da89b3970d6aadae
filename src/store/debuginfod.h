/* Asks the servers in DEBUGINFOD_URLS. Not thread-safe. */
#pragma once

#include "base/build_id.h"
#include "base/error.h"

struct debuginfod;

/* NULL if no server is set. Call before starting threads: it sets environment variables. */
struct debuginfod *debuginfod_new(void);
void debuginfod_free(struct debuginfod *servers);

enum debuginfod_kind { FETCH_BINARY, FETCH_DEBUG };

/* Gives the path of a downloaded file. After one failure to reach a server, it fails at once. */
struct error *debuginfod_fetch(struct debuginfod *servers, enum debuginfod_kind kind,
                               const struct build_id *id, char **path);
