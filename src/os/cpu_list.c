#include "os/cpu_list.h"

#include "base/format/ranges.h"

#include <inttypes.h>

enum { MAX_CPUS = 1 << 16 };

struct error *cpu_list_parse(const char *list, u32_vector *cpus)
{
    OWNED(vector) ranges wanted = {0};
    TRY(ranges_parse(list, &wanted));
    uint64_t last = 0;
    vector_each(range, &wanted)
        last = MAX(last, range->last);
    if (last >= MAX_CPUS)
        return error_new(ERROR_USAGE, "there is no CPU %" PRIu64, last);
    cpus->count = 0;
    for (uint32_t cpu = 0; cpu <= last; cpu++)
        if (ranges_contain(&wanted, cpu))
            vector_push(cpus, cpu);
    return NULL;
}
