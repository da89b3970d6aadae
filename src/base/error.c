#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static struct error *error_from_args(enum error_kind kind, const char *format, va_list args)
{
    struct error error = {kind, xvformat(format, args)};
    return xmemdup(&error, sizeof(error));
}

struct error *error_new(enum error_kind kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    struct error *error = error_from_args(kind, format, args);
    va_end(args);
    return error;
}

struct error *error_errno(const char *format, ...)
{
    int code = errno;
    va_list args;
    va_start(args, format);
    struct error *error = error_from_args(
        code == ENOENT || code == ENOTDIR ? ERROR_ABSENT : ERROR_SYSTEM, format, args);
    va_end(args);
    replace_string(&error->message, xformat("%s: %s", error->message, strerrordesc_np(code)));
    return error;
}

struct error *error_in(const char *context, struct error *error)
{
    if (error)
        replace_string(&error->message, xformat("%s: %s", context, error->message));
    return error;
}

struct error *error_left_out(const char *what, const char *part)
{
    return error_new(ERROR_UNSUPPORTED, "%s is not in this Sonde, which was built with WITHOUT=%s",
                     what, part);
}

void error_free(struct error *error)
{
    if (error)
        free(error->message);
    free(error);
}
