/*
 * A server may take a minute to unpack a file, and sends nothing until then. The library has one
 * timeout for that and for a dead server. So each server is checked first, and the library is given
 * only those that answer.
 */
#include "store/debuginfod.h"

#include "base/arena.h"
#include "base/text.h"
#include "os/clock.h"
#include "os/library.h"
#include "store/server_check.h"

#include <elfutils/debuginfod.h>
#include <errno.h>

enum { CONNECT_SECONDS = 3, ANSWER_SECONDS = 8 };

struct debuginfod {
    debuginfod_client *client;
    string_vector words; /* of DEBUGINFOD_URLS, without the dead servers */
    bool are_checked;
    char *failure; /* of the last server that was found dead */
};

/* The library is loaded on first use: with curl behind it, it would double every start-up. */
#define FUNCTIONS(each)                                                         \
    each(debuginfod_begin) each(debuginfod_end) each(debuginfod_find_debuginfo) \
        each(debuginfod_find_executable) each(debuginfod_set_progressfn)
DEFINE_LIBRARY(calls, DEBUGINFOD_SONAME, "debuginfod", FUNCTIONS);

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void (*progress_hook)(const struct fetch_progress *progress);
static struct fetch_progress progress;

void debuginfod_on_progress(void (*hook)(const struct fetch_progress *progress))
{
    progress_hook = hook;
}

static void show_progress(void)
{
    if (progress_hook)
        progress_hook(&progress);
}

static int on_download(debuginfod_client *client, long done, long total)
{
    (void)client;
    /* Until a server sends something, `done` counts the library's own turns. */
    progress.total = (uint64_t)MAX(total, 0);
    progress.done = total > 0 ? (uint64_t)done : 0;
    show_progress();
    return 0;
}

struct debuginfod *debuginfod_new(void)
{
    struct debuginfod servers = {0};
    text_split(getenv(DEBUGINFOD_URLS_ENV_VAR) ?: "", " ", &servers.words);
    return servers.words.count ? xmemdup(&servers, sizeof(servers)) : NULL;
}

void debuginfod_free(struct debuginfod *servers)
{
    if (!servers)
        return;
    if (servers->client)
        calls.debuginfod_end(servers->client);
    strings_cleanup(&servers->words);
    free(servers->failure);
    free(servers);
}

static struct error *start_client(struct debuginfod *servers)
{
    if (servers->client)
        return NULL;
    TRY(library_load(&calls_library));
    servers->client = calls.debuginfod_begin();
    if (!servers->client)
        return error_new(ERROR_SYSTEM, "its client cannot be started");
    calls.debuginfod_set_progressfn(servers->client, on_download);
    return NULL;
}

/* Such a word sets how the servers after it are checked, since elfutils 0.192. */
static bool is_policy(const char *word)
{
    return text_starts(word, "ima:");
}

static void drop_dead_servers(struct debuginfod *servers)
{
    struct server_check check = {CONNECT_SECONDS, ANSWER_SECONDS, show_progress};
    const char *timeout = getenv(DEBUGINFOD_TIMEOUT_ENV_VAR);
    if (timeout)
        check.connect_seconds = check.answer_seconds = MAX(strtol(timeout, NULL, 10), 0);
    size_t kept = 0;
    bool has_server = false;
    vector_each(word, &servers->words) {
        OWNED(error_free)
        struct error *error =
            is_policy(*word) || text_starts(*word, "file:") ? NULL : server_check(*word, &check);
        if (error) {
            replace_string(&servers->failure, xstrdup(error->message));
            free(*word);
        } else {
            has_server |= !is_policy(*word);
            servers->words.items[kept++] = *word;
        }
    }
    servers->words.count = kept;
    if (!has_server)
        strings_cleanup(&servers->words);
    servers->are_checked = true;
}

/*
 * The library takes its settings only from the environment. setenv would pass them on to a program
 * that Sonde starts, and could move the array under another thread. So the library gets a copy,
 * which is never freed, since other threads may be reading it.
 */
static char **environment_with(const char *urls)
{
    static string_vector copy;
    static struct arena settings;
    if (!copy.count) {
        vector_push(&copy, NULL);
        for (char **variable = environ; variable && *variable; variable++)
            vector_push(&copy, *variable);
        vector_push(&copy, DEBUGINFOD_RETRY_LIMIT_ENV_VAR "=0"); /* the user's own comes first */
        vector_push(&copy, NULL);
    }
    copy.items[0] = arena_format(&settings, DEBUGINFOD_URLS_ENV_VAR "=%s", urls);
    return copy.items;
}

/* Returns 0 or an errno. */
static int ask(struct debuginfod *servers, const char *urls, enum debuginfod_kind kind,
               const struct build_id *id, char **path)
{
    __auto_type find =
        kind == FETCH_DEBUG ? calls.debuginfod_find_debuginfo : calls.debuginfod_find_executable;
    char **own = environ;
    environ = environment_with(urls);
    int fd = find(servers->client, id->bytes, id->size, path);
    environ = own;
    if (fd >= 0)
        close(fd);
    return fd < 0 ? -fd : 0;
}

static struct error *fetch(struct debuginfod *servers, enum debuginfod_kind kind,
                           const struct build_id *id, char **path)
{
    /* The library looks in its cache only if it has a URL. This one is malformed. */
    static const char cache_only[] = "http://[";
    OWNED(error_free) struct error *error = start_client(servers);
    if (error)
        return error_new(ERROR_SYSTEM, "debuginfod (%s)", error->message);
    int code = ask(servers, cache_only, kind, id, path);
    if (code && code != ENOENT) {
        if (!servers->are_checked)
            drop_dead_servers(servers);
        if (!servers->words.count)
            return error_new(ERROR_SYSTEM, "debuginfod (no answer: %s)",
                             servers->failure ?: "no server is set");
        OWNED(free) char *urls = text_join(&servers->words, " ");
        code = ask(servers, urls, kind, id, path);
    }
    if (!code)
        return NULL;
    if (code == ENOENT && servers->failure)
        return error_new(ERROR_SYSTEM, "debuginfod (no answer from one server: %s)",
                         servers->failure);
    if (code == ENOENT)
        return error_new(ERROR_ABSENT, "debuginfod");
    servers->are_checked = false; /* the fault may lie with this file, or the server has died */
    return error_new(ERROR_SYSTEM, "debuginfod (no answer: %s%s)",
                     strerrordesc_np(code) ?: "unknown error",
                     code == ETIME ? "; to wait longer, set DEBUGINFOD_TIMEOUT" : "");
}

struct error *debuginfod_fetch(struct debuginfod *servers, enum debuginfod_kind kind,
                               const struct build_id *id, const char *name, char **path)
{
    LOCK_SCOPE(&mutex);
    progress = (struct fetch_progress){name, .start_time = clock_ns(CLOCK_MONOTONIC)};
    struct error *error = fetch(servers, kind, id, path);
    progress.has_ended = true;
    show_progress();
    return error;
}
