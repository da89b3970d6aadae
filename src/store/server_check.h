/* Tells a dead HTTP server from one that is only slow to make a file. */
#pragma once

#include "base/error.h"

struct server_check {
    long connect_seconds, answer_seconds; /* 0: no limit */
    void (*on_wait)(void);                /* about once a second */
};

/* Asks for no file, so any answer will do. The error says why there was none. */
struct error *server_check(const char *url, const struct server_check *check);
