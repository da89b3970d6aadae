/* A function that can fail returns an error, which the caller owns, or NULL on success. */
#pragma once

#include "base/alloc.h"
#include "base/cleanup.h"

#include <stdbool.h>

enum error_kind {
    ERROR_ABSENT,
    ERROR_CORRUPT,
    ERROR_UNSUPPORTED,
    ERROR_SYSTEM,
    ERROR_USAGE,
    ERROR_CLOSED_PIPE, /* the reader has gone, which calls for no message */
};

struct error {
    enum error_kind kind;
    char *message;
};

NEVER_NULL PRINTF_LIKE(2) struct error *error_new(enum error_kind kind, const char *format, ...);
/* Appends errno's text. A missing file makes it an ERROR_ABSENT. */
NEVER_NULL PRINTF_LIKE(1) struct error *error_errno(const char *format, ...);
/* Puts "context: " before the message. Passes NULL through. */
struct error *error_in(const char *context, struct error *error);
/* For what needs a part, such as "bpf", that `make WITHOUT=` has left out of this build. */
NEVER_NULL struct error *error_left_out(const char *what, const char *part);
void error_free(struct error *error);
DEFINE_CLEANUP(struct error, error_free)

/* For callers to whom the cause does not matter. Frees the error. */
static inline bool succeeded(struct error *error)
{
    if (!error)
        return true;
    error_free(error);
    return false;
}

#define TRY(call)                      \
    do {                               \
        struct error *error_ = (call); \
        if (error_)                    \
            return error_;             \
    } while (0)
