#include "capture/cpu_usage.h"

#include "base/clock.h"
#include "base/file.h"
#include "capture/running.h"

#include <sys/resource.h>

static uint64_t timeval_ns(struct timeval time)
{
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_usec * 1000;
}

static struct cpu_time reaped_time(void)
{
    struct rusage children = {0};
    getrusage(RUSAGE_CHILDREN, &children);
    return (struct cpu_time){timeval_ns(children.ru_utime), timeval_ns(children.ru_stime)};
}

static struct cpu_time time_of(struct task_stat stat, bool with_children)
{
    return (struct cpu_time){
        clock_ticks_ns(stat.user_time + (with_children ? stat.reaped_user_time : 0)),
        clock_ticks_ns(stat.system_time + (with_children ? stat.reaped_system_time : 0))};
}

static void add_growth(struct cpu_time *sum, struct cpu_time before, struct cpu_time after)
{
    sum->user += after.user - MIN(before.user, after.user);
    sum->system += after.system - MIN(before.system, after.system);
}

static bool may_have_children(int pid)
{
    OWNED(vector) u32_vector tids = {0};
    process_threads(pid, &tids);
    vector_each(tid, &tids) {
        OWNED(free) char *path = xformat("/proc/%d/task/%u/children", pid, *tid);
        OWNED(vector) byte_vector children = {0};
        if (!succeeded(file_read(path, &children)) || children.count)
            return true;
    }
    return false;
}

void cpu_usage_start(struct cpu_usage *usage, const struct targets *targets)
{
    usage->is_of_program = !targets_are_given(targets);
    usage->reaped_before = reaped_time();
    if (targets->cpus.count || targets->cgroup)
        return;
    OWNED(vector) u32_vector pids = {0};
    vector_each(given, &targets->pids) {
        int pid = thread_process((int)*given);
        if (!vector_has(&pids, (uint32_t)pid))
            vector_push(&usage->attached, {pid, .counts_children = !may_have_children(pid)});
        vector_push(&pids, (uint32_t)pid);
    }
    vector_each(tid, &targets->tids)
        if (!vector_has(&pids, (uint32_t)thread_process((int)*tid)))
            vector_push(&usage->attached, {(int)*tid, .is_thread = true});
    cpu_usage_poll(usage);
    /* The figures in /proc are rounded down to whole ticks. */
    vector_each(task, &usage->attached)
        task->at_start = (struct cpu_time){task->latest.user + clock_ticks_ns(1),
                                           task->latest.system + clock_ticks_ns(1)};
}

void cpu_usage_poll(struct cpu_usage *usage)
{
    vector_each(task, &usage->attached) {
        struct task_stat stat = task->is_thread ? thread_stat(task->id) : process_stat(task->id);
        if (stat.state)
            task->latest = time_of(stat, task->counts_children);
    }
}

struct cpu_time cpu_usage_read(struct cpu_usage *usage, const struct family *family, int program)
{
    struct cpu_time sum = {0};
    OWNED(vector) u32_vector living = {0}, counted = {0};
    cpu_usage_poll(usage);
    bool follows_children = usage->is_of_program;
    vector_each(task, &usage->attached) {
        add_growth(&sum, task->at_start, task->latest);
        vector_push(&counted, (uint32_t)thread_process(task->id));
        follows_children |= !task->is_thread;
    }
    if (follows_children)
        family_processes(family, &living);
    if (usage->is_of_program)
        add_growth(&sum, usage->reaped_before, reaped_time());
    if (usage->is_of_program && program && !vector_has(&living, (uint32_t)program))
        vector_push(&living, (uint32_t)program);
    vector_each(pid, &living)
        if (!vector_has(&counted, *pid))
            add_growth(&sum, (struct cpu_time){0}, time_of(process_stat((int)*pid), true));
    return sum;
}

void cpu_usage_cleanup(struct cpu_usage *usage)
{
    vector_free(&usage->attached);
}
