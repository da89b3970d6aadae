/* Preloaded, it lets cpu-clock pass for the cycles of PMU 100 on CPU 0 and of PMU 101 on CPU 1. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <sys/syscall.h>

enum { FIRST_PMU = 100, MAX_PRECISE = 1 };

long syscall(long number, ...);

long syscall(long number, ...)
{
    long (*real)(long, ...), rest[5];
    *(void **)&real = dlsym(RTLD_NEXT, "syscall");
    va_list arguments;
    va_start(arguments, number);
    struct perf_event_attr *attr = va_arg(arguments, void *), clock;
    for (int i = 0; i < 5; i++)
        rest[i] = va_arg(arguments, long);
    va_end(arguments);
    if (number == SYS_perf_event_open && attr->type == PERF_TYPE_HARDWARE) {
        int cpu = (int)rest[1], pmu = (int)(attr->config >> 32);
        if (pmu != FIRST_PMU + cpu || attr->precise_ip > MAX_PRECISE) {
            errno = EOPNOTSUPP;
            return -1;
        }
        clock = *attr;
        clock.type = PERF_TYPE_SOFTWARE;
        clock.config = PERF_COUNT_SW_CPU_CLOCK;
        attr = &clock;
    }
    return real(number, attr, rest[0], rest[1], rest[2], rest[3], rest[4]);
}
