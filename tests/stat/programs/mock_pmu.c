/*
 * Preloaded into Sonde or perf, stands in for a PMU and its kernel: see mock_rules.h. It logs each
 * attr that it accepts to attrs.log. An event samples as cpu-clock does. It counts 1000 times one
 * more than the low bits of its config, in half of the time. With $MOCK_SHARES, such as "50,100",
 * it counts nanoseconds on CPU 0 or 1, whichever its PMU serves, for that percentage of the time
 * there.
 */
#include "mock_rules.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NEVER_SCHEDULED = 0xdead, TOO_BIG_FOR_A_GROUP = 0xb16, MAX_FILES = 1024 };

static struct {
    struct perf_event_attr attr;
    int members;
    unsigned long share; /* 0 unless reading it is to be changed */
} events[MAX_FILES];

static long open_real(const struct perf_event_attr *attr, int pid, int cpu, int group, long flags)
{
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    return real(SYS_perf_event_open, attr, pid, cpu, group, flags);
}

static void log_attr(const struct perf_event_attr *attr, int pid, int cpu, int group)
{
    FILE *log = fopen("attrs.log", "ae");
    if (!log)
        return;
    fprintf(log,
            "type=%u config=%llu config1=%llu config2=%llu exclude_user=%d exclude_kernel=%d "
            "exclude_hv=%d exclude_idle=%d exclude_host=%d pinned=%d exclusive=%d member=%d "
            "on_task=%d cpu=%d\n",
            attr->type, attr->config, attr->config1, attr->config2, attr->exclude_user,
            attr->exclude_kernel, attr->exclude_hv, attr->exclude_idle, attr->exclude_host,
            attr->pinned, attr->exclusive, group >= 0, pid > 0, cpu);
    fclose(log);
}

static long open_fixed_count(const struct perf_event_attr *attr)
{
    __u64 reading[] = {cpu_is("still") ? 0 : 1000 * ((attr->config & 0xffffff) + 1), 2000000,
                       attr->config == NEVER_SCHEDULED ? 0 : 1000000};
    int fd = memfd_create("counter", MFD_CLOEXEC);
    return pwrite(fd, reading, sizeof(reading), 0) < 0 ? -1 : fd;
}

static long open_clock(const struct request *request, int group, long flags)
{
    struct perf_event_attr clock = request->attr;
    bool gives_nothing = cpu_is("silent") || cpu_is("still") || has_branches(&clock);
    clock.type = PERF_TYPE_SOFTWARE;
    clock.config = gives_nothing ? PERF_COUNT_SW_DUMMY : PERF_COUNT_SW_CPU_CLOCK;
    clock.sample_type &= ~(__u64)PERF_SAMPLE_BRANCH_STACK;
    clock.branch_sample_type = 0;
    if (clock.sample_period)
        return open_real(&clock, request->pid, request->cpu, group, flags);
    int cpu = request->pmu != pmu_of_cpu(0);
    const char *shares = getenv("MOCK_SHARES") ?: ",";
    clock.config = PERF_COUNT_SW_TASK_CLOCK;
    long fd = open_real(&clock, request->pid, cpu, group, flags);
    if (fd >= 0 && fd < MAX_FILES)
        events[fd].share = strtoul(cpu ? strchr(shares, ',') + 1 : shares, NULL, 10);
    return fd;
}

static long open_event(const struct perf_event_attr *attr, int pid, int cpu, int group, long flags)
{
    struct request request = {*attr, pid, .cpu = cpu};
    bool is_hardware = attr->type != PERF_TYPE_SOFTWARE && attr->type != PERF_TYPE_TRACEPOINT;
    if (group >= 0 && group < MAX_FILES) {
        request.leader = &events[group].attr;
        request.members = events[group].members;
    }
    int failure = check_attr(&request) ?: is_hardware ? check_hardware(&request) : 0;
    if (failure || (group >= 0 && attr->config == TOO_BIG_FOR_A_GROUP)) {
        errno = failure ?: EINVAL;
        return -1;
    }
    if (is_hardware)
        log_attr(attr, pid, cpu, group);
    long fd = !is_hardware ? open_real(attr, pid, cpu, group, flags)
              : attr->sample_period || getenv("MOCK_SHARES") ? open_clock(&request, group, flags)
                                                             : open_fixed_count(attr);
    if (fd >= 0 && fd < MAX_FILES) {
        events[fd].attr = *attr;
        events[fd].members = 0;
    }
    if (request.leader)
        events[group].members += is_hardware;
    /* merge_sched_in: a pinned group that finds no room reads as empty. */
    if (request.leader && request.leader->pinned && getenv("MOCK_WATCHDOG") &&
        events[group].members + 1 == COUNTERS)
        (void)!ftruncate(group, 0);
    return fd;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
long syscall(long number, ...)
{
    va_list list;
    va_start(list, number);
    void *first = va_arg(list, void *);
    long rest[5];
    for (int i = 0; i < 5; i++)
        rest[i] = va_arg(list, long);
    va_end(list);
    if (number == SYS_perf_event_open)
        return open_event(first, (int)rest[0], (int)rest[1], (int)rest[2], rest[3]);
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    return real(number, first, rest[0], rest[1], rest[2], rest[3], rest[4]);
}

ssize_t read(int fd, void *buffer, size_t size)
{
    ssize_t length = syscall(SYS_read, fd, buffer, size);
    __u64 *reading = buffer;
    if (fd >= 0 && fd < MAX_FILES && events[fd].share && length == 3 * sizeof(*reading)) {
        reading[0] = reading[0] * events[fd].share / 100;
        reading[2] = reading[2] * events[fd].share / 100;
    }
    return length;
}

int ioctl(int fd, unsigned long command, ...)
{
    va_list list;
    va_start(list, command);
    void *argument = va_arg(list, void *);
    va_end(list);
    long result = syscall(SYS_ioctl, fd, command, argument);
    /* A fixed count is only a file. */
    return result < 0 && errno == ENOTTY && command == PERF_EVENT_IOC_ENABLE ? 0 : (int)result;
}

int close(int fd)
{
    if (fd >= 0 && fd < MAX_FILES)
        events[fd].share = 0;
    return (int)syscall(SYS_close, fd);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
