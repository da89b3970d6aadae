#include "capture/settings.h"

#include "base/cleanup.h"

void settings_notify(const struct record_settings *settings, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    OWNED(free) char *message = xvformat(format, args);
    va_end(args);
    settings->notify(message);
}
