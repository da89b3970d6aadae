#include "store/debuginfod.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>

/* The library is loaded on first use: with curl behind it, it would double every start-up. */
struct debuginfod {
    void *library;
    debuginfod_client *client;
    char *failure;
};

#define LIBRARY_FUNCTION(servers, name) ((__typeof__(name) *)dlsym((servers)->library, #name))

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
        LIBRARY_FUNCTION(servers, debuginfod_end)(servers->client);
    free(servers->failure);
    free(servers);
}

static void connect_once(struct debuginfod *servers)
{
    if (servers->client || servers->failure)
        return;
    servers->library = dlopen(DEBUGINFOD_SONAME, RTLD_NOW);
    servers->client = servers->library ? LIBRARY_FUNCTION(servers, debuginfod_begin)() : NULL;
    if (!servers->client)
        servers->failure = xstrdup("install libdebuginfod1 to use it");
}

struct error *debuginfod_fetch(struct debuginfod *servers, enum debuginfod_kind kind,
                               const struct build_id *id, char **path)
{
    connect_once(servers);
    if (!servers->failure) {
        __auto_type find = kind == FETCH_DEBUG
                               ? LIBRARY_FUNCTION(servers, debuginfod_find_debuginfo)
                               : LIBRARY_FUNCTION(servers, debuginfod_find_executable);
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
