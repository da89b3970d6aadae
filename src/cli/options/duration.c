#include "cli/options/duration.h"

#include "base/text.h"
#include "os/clock.h"

uint64_t duration_parse(const char *text)
{
    static const struct {
        const char *suffix;
        double seconds;
    } units[] = {{"", 1}, {"s", 1}, {"ms", 1e-3}, {"m", 60}, {"h", 3600}, {"d", 86400}};
    char *suffix;
    double number = strtod(text, &suffix), seconds = 0;
    for (size_t i = 0; i < ARRAY_SIZE(units); i++)
        if (text_equal(suffix, units[i].suffix))
            seconds = number * units[i].seconds;
    return seconds >= 1e-6 && seconds <= 1e9 ? (uint64_t)(seconds * (double)NS_PER_S) : 0;
}

uint64_t usage_duration(const struct argp_state *state, const char *option, const char *text)
{
    uint64_t duration = duration_parse(text);
    if (!duration)
        usage_fail(state, "%s takes a time such as 10, 500ms or 2m, not '%s'", option, text);
    return duration;
}
