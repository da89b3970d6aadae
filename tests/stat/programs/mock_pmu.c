/*
 * Preloaded into Sonde or perf, stands in for a PMU. It logs each attr to attrs.log. An event
 * counts 1000 times one more than the low bits of its config, in half of the time.
 */
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NEVER_SCHEDULED = 0xdead, TOO_BIG_FOR_A_GROUP = 0xb16 };

static long open_mock(const struct perf_event_attr *attr, int pid, int cpu, int group)
{
    FILE *log = fopen("attrs.log", "ae");
    if (log) {
        fprintf(log,
                "type=%u config=%llu config1=%llu config2=%llu exclude_user=%d exclude_kernel=%d "
                "exclude_hv=%d exclude_idle=%d exclude_host=%d pinned=%d exclusive=%d member=%d "
                "on_task=%d cpu=%d\n",
                attr->type, attr->config, attr->config1, attr->config2, attr->exclude_user,
                attr->exclude_kernel, attr->exclude_hv, attr->exclude_idle, attr->exclude_host,
                attr->pinned, attr->exclusive, group >= 0, pid > 0, cpu);
        fclose(log);
    }
    if (group >= 0 && attr->config == TOO_BIG_FOR_A_GROUP) {
        errno = EINVAL;
        return -1;
    }
    __u64 reading[] = {1000 * ((attr->config & 0xffffff) + 1), 2000000,
                       attr->config == NEVER_SCHEDULED ? 0 : 1000000};
    int fd = memfd_create("counter", MFD_CLOEXEC);
    return pwrite(fd, reading, sizeof(reading), 0) < 0 ? -1 : fd;
}

long syscall(long number, ...) /* NOLINT(readability-inconsistent-declaration-parameter-name) */
{
    va_list list;
    va_start(list, number);
    void *first = va_arg(list, void *);
    long rest[5];
    for (int i = 0; i < 5; i++)
        rest[i] = va_arg(list, long);
    va_end(list);
    const struct perf_event_attr *attr = first;
    if (number == SYS_perf_event_open && attr->type != PERF_TYPE_SOFTWARE)
        return open_mock(attr, (int)rest[0], (int)rest[1], (int)rest[2]);
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    return real(number, first, rest[0], rest[1], rest[2], rest[3], rest[4]);
}
