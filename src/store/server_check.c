#include "store/server_check.h"

#include "os/library.h"

#include <elfutils/debuginfod.h>

/*
 * From libcurl's stable ABI. Its headers come in packages that exclude each other, one for each TLS
 * library, so installing one for the build would remove the user's.
 */
void *curl_easy_init(void);
int curl_easy_setopt(void *request, int option, ...);
int curl_easy_perform(void *request);
const char *curl_easy_strerror(int code);
void curl_easy_cleanup(void *request);
enum {
    CURLOPT_TIMEOUT = 13,
    CURLOPT_NOPROGRESS = 43,
    CURLOPT_NOBODY = 44,
    CURLOPT_CONNECTTIMEOUT = 78,
    CURLOPT_NOSIGNAL = 99,
    CURLOPT_URL = 10002,
    CURLOPT_XFERINFODATA = 10057,
    CURLOPT_XFERINFOFUNCTION = 20219,
};
enum { CURLE_OPERATION_TIMEDOUT = 28, CURLE_GOT_NOTHING = 52 };

#define FUNCTIONS(each)                                                                          \
    each(curl_easy_init) each(curl_easy_setopt) each(curl_easy_perform) each(curl_easy_strerror) \
        each(curl_easy_cleanup)
/* Found through libdebuginfod, so it is the libcurl that will fetch, with the same proxies. */
DEFINE_LIBRARY(curl, DEBUGINFOD_SONAME, "debuginfod", FUNCTIONS);

static int on_progress(void *context, int64_t to_get, int64_t got, int64_t to_send, int64_t sent)
{
    (void)to_get, (void)got, (void)to_send, (void)sent;
    const struct server_check *check = context;
    check->on_wait();
    return 0;
}

struct error *server_check(const char *url, const struct server_check *check)
{
    TRY(library_load(&curl_library));
    void *request = curl.curl_easy_init();
    if (!request)
        return error_new(ERROR_SYSTEM, "libcurl cannot be started");
    curl.curl_easy_setopt(request, CURLOPT_URL, url);
    curl.curl_easy_setopt(request, CURLOPT_NOBODY, 1L);
    curl.curl_easy_setopt(request, CURLOPT_NOSIGNAL, 1L);
    curl.curl_easy_setopt(request, CURLOPT_CONNECTTIMEOUT, check->connect_seconds);
    curl.curl_easy_setopt(request, CURLOPT_TIMEOUT, check->answer_seconds);
    curl.curl_easy_setopt(request, CURLOPT_NOPROGRESS, 0L);
    curl.curl_easy_setopt(request, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl.curl_easy_setopt(request, CURLOPT_XFERINFODATA, check);
    int code = curl.curl_easy_perform(request);
    curl.curl_easy_cleanup(request);
    /* A server that hangs up on this odd request is alive, and will fail a fetch as fast. */
    if (!code || code == CURLE_GOT_NOTHING)
        return NULL;
    bool is_late = code == CURLE_OPERATION_TIMEDOUT;
    return error_new(ERROR_SYSTEM, "%s%s", curl.curl_easy_strerror(code),
                     is_late ? "; to wait longer, set DEBUGINFOD_TIMEOUT" : "");
}
