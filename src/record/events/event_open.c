#include "record/events/event_open.h"

#include "os/cpu_list.h"
#include "os/file.h"

#include <errno.h>
#include <sys/syscall.h>

static bool drop_newest_extra(struct perf_event_attr *attr, int failure)
{
    /* Linux 6.1 has it, but only for the events of a CPU's own PMU. */
    if ((attr->sample_regs_user & ARM64_VG_REGISTER) &&
        (failure == EINVAL || failure == EOPNOTSUPP))
        attr->sample_regs_user &= ~ARM64_VG_REGISTER;
    else if (failure != EINVAL)
        return false;
    else if (attr->read_format & PERF_FORMAT_LOST) /* 6.0 */
        attr->read_format &= ~(uint64_t)PERF_FORMAT_LOST;
    else if (attr->build_id) /* 5.12 */
        attr->build_id = 0;
    else if (attr->branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX) /* 5.7 */
        attr->branch_sample_type &= ~(uint64_t)PERF_SAMPLE_BRANCH_HW_INDEX;
    else if (attr->ksymbol) /* 5.1 */
        attr->ksymbol = 0;
    else
        return false;
    return true;
}

static int open_with_flags(struct perf_event_attr *attr, int pid, int cpu, int group,
                           unsigned long flags)
{
    struct perf_event_attr tried = *attr;
    int fd;
    do
        fd = (int)syscall(SYS_perf_event_open, &tried, pid, cpu, group,
                          flags | PERF_FLAG_FD_CLOEXEC);
    while (fd < 0 && drop_newest_extra(&tried, errno));
    if (fd >= 0)
        *attr = tried;
    return fd;
}

int event_open(struct perf_event_attr *attr, int pid, int cpu, int group)
{
    return open_with_flags(attr, pid, cpu, group, 0);
}

int event_open_on(struct perf_event_attr *attr, int tid, int cgroup_fd, int cpu, int group)
{
    return cgroup_fd < 0 ? open_with_flags(attr, tid, cpu, group, 0)
                         : open_with_flags(attr, cgroup_fd, cpu, group, PERF_FLAG_PID_CGROUP);
}

bool event_is_absent(int failure)
{
    return failure == ENOENT || failure == EOPNOTSUPP || failure == ENODEV || failure == ENXIO;
}

bool event_is_forbidden(int failure)
{
    return failure == EACCES || failure == EPERM;
}

long paranoid_level(void)
{
    return file_number("/proc/sys/kernel/perf_event_paranoid", 2);
}

bool kernel_lacks_perf_events(void)
{
    return access("/proc/sys/kernel", F_OK) == 0 &&
           access("/proc/sys/kernel/perf_event_paranoid", F_OK) != 0;
}

bool nmi_watchdog_is_on(void)
{
    return file_number("/proc/sys/kernel/nmi_watchdog", 0) > 0;
}

static bool belongs_to_another_user(int pid)
{
    OWNED(free) char *folder = xformat("/proc/%d/task", pid);
    struct stat owner;
    return pid > 0 && geteuid() != 0 && stat(folder, &owner) == 0 && owner.st_uid != geteuid();
}

struct error *event_refusal(const char *name, const struct perf_event_attr *attr, int failure)
{
    return event_refusal_on(name, attr, 0, failure);
}

struct error *event_refusal_on(const char *name, const struct perf_event_attr *attr, int pid,
                               int failure)
{
    long level = paranoid_level(), needed = pid < 0 ? 0 : attr->exclude_kernel ? 2 : 1;
    if (attr->type == PERF_TYPE_TRACEPOINT && (attr->sample_type & PERF_SAMPLE_RAW))
        needed = -1;
    if (event_is_forbidden(failure) && belongs_to_another_user(pid))
        return error_new(ERROR_SYSTEM, "task %d belongs to another user; use sudo", pid);
    if (event_is_forbidden(failure) && level > needed && geteuid() != 0)
        return error_new(ERROR_SYSTEM,
                         "kernel.perf_event_paranoid is %ld, which forbids %s%s to this user; run "
                         "`sudo sysctl kernel.perf_event_paranoid=%ld`",
                         level, name, pid < 0 ? " on whole CPUs" : "", needed);
    if (failure == ENOSYS && kernel_lacks_perf_events())
        return error_new(ERROR_SYSTEM, "this kernel has no perf_event_open (CONFIG_PERF_EVENTS)");
    if (event_is_forbidden(failure) || failure == ENOSYS)
        return error_new(ERROR_SYSTEM,
                         "perf_event_open is blocked here by a seccomp filter or security policy "
                         "(kernel.perf_event_paranoid is %ld); in Docker, use `docker run "
                         "--cap-add PERFMON` (SYS_ADMIN before Linux 5.8)",
                         level);
    if (failure == EBUSY)
        return error_new(ERROR_SYSTEM, "cannot open %s: another program has its PMU for itself",
                         name);
    if (failure == ENOSPC && attr->type == PERF_TYPE_BREAKPOINT)
        return error_new(ERROR_SYSTEM, "cannot open %s: the CPU's few breakpoints are all taken",
                         name);
    errno = failure;
    if (failure == EMFILE)
        return error_errno("cannot open %s: each thread needs a few files on each CPU; raise the "
                           "hard limit of `ulimit -n`",
                           name);
    return error_errno("the kernel refuses %s", name);
}

void online_cpus(u32_vector *cpus)
{
    OWNED(free) char *list = file_first_line("/sys/devices/system/cpu/online");
    if (!succeeded(cpu_list_parse(list ?: "", cpus)))
        for (long cpu = 0, count = sysconf(_SC_NPROCESSORS_ONLN); cpu < count; cpu++)
            vector_push(cpus, (uint32_t)cpu);
}
