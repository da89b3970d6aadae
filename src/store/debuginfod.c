#include "store/debuginfod.h"

#include "os/library.h"

#include <elfutils/debuginfod.h>
#include <errno.h>

/* The library is loaded on first use: with curl behind it, it would double every start-up. */
struct debuginfod {
    debuginfod_client *client;
    char *failure;
};

#define FUNCTIONS(each)                                                         \
    each(debuginfod_begin) each(debuginfod_end) each(debuginfod_find_debuginfo) \
        each(debuginfod_find_executable)
DEFINE_LIBRARY(calls, DEBUGINFOD_SONAME, "debuginfod", FUNCTIONS);

struct debuginfod *debuginfod_new(void)
{
    const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR);
    if (!urls || !urls[strspn(urls, " ")])
        return NULL;
    /* The library's own defaults wait 90 seconds, three times over. */
    setenv(DEBUGINFOD_TIMEOUT_ENV_VAR, "3", 0);
    setenv(DEBUGINFOD_RETRY_LIMIT_ENV_VAR, "0", 0);
    return xcalloc(1, sizeof(struct debuginfod));
}

void debuginfod_free(struct debuginfod *servers)
{
    if (!servers)
        return;
    if (servers->client)
        calls.debuginfod_end(servers->client);
    free(servers->failure);
    free(servers);
}

static void connect_once(struct debuginfod *servers)
{
    if (servers->client || servers->failure)
        return;
    OWNED(error_free) struct error *error = library_load(&calls_library);
    servers->client = error ? NULL : calls.debuginfod_begin();
    if (!servers->client)
        servers->failure = xstrdup(error ? error->message : "its client cannot be started");
}

struct error *debuginfod_fetch(struct debuginfod *servers, enum debuginfod_kind kind,
                               const struct build_id *id, char **path)
{
    connect_once(servers);
    if (!servers->failure) {
        __auto_type find = kind == FETCH_DEBUG ? calls.debuginfod_find_debuginfo
                                               : calls.debuginfod_find_executable;
        int fd = find(servers->client, id->bytes, id->size, path);
        if (fd >= 0) {
            close(fd);
            return NULL;
        }
        if (fd == -ENOENT)
            return error_new(ERROR_ABSENT, "debuginfod");
        servers->failure = xformat("no answer: %s%s", strerrordesc_np(-fd) ?: "unknown error",
                                   fd == -ETIME ? "; to wait longer, set DEBUGINFOD_TIMEOUT" : "");
    }
    return error_new(ERROR_SYSTEM, "debuginfod (%s)", servers->failure);
}
