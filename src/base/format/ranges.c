#include "base/format/ranges.h"

#include "base/text.h"

struct error *ranges_parse(const char *list, ranges *out)
{
    OWNED(strings) string_vector parts = {0};
    text_split(list, ",", &parts);
    vector_each(part, &parts) {
        char *last = *part, *first = strsep(&last, "-");
        struct range range;
        if (!text_to_u64(first, &range.first) || !text_to_u64(last ?: first, &range.last) ||
            range.last < range.first)
            return error_new(ERROR_USAGE, "'%s' is not a list of numbers such as 1,3-5", list);
        vector_push(out, range);
    }
    return parts.count ? NULL : error_new(ERROR_USAGE, "the list of numbers is empty");
}

bool ranges_contain(const ranges *list, uint64_t value)
{
    vector_each(range, list)
        if (range->first <= value && value <= range->last)
            return true;
    return false;
}
