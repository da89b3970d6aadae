#include "record/tasks/cpu_usage.h"

#include "base/text.h"
#include "os/clock.h"
#include "os/file.h"
#include "record/tasks/running.h"

#include <sys/resource.h>

enum { MAX_POLLED_CHILDREN = 32 };

static struct cpu_time reaped_time(void)
{
    struct rusage children = {0};
    getrusage(RUSAGE_CHILDREN, &children);
    return (struct cpu_time){timeval_ns(children.ru_utime), timeval_ns(children.ru_stime)};
}

static struct cpu_time own_time_of(struct task_stat stat)
{
    return (struct cpu_time){clock_ticks_ns(stat.user_time), clock_ticks_ns(stat.system_time)};
}

static struct cpu_time reaped_time_of(struct task_stat stat)
{
    return (struct cpu_time){clock_ticks_ns(stat.reaped_user_time),
                             clock_ticks_ns(stat.reaped_system_time)};
}

/* The figures in /proc are rounded down to whole ticks. */
static struct cpu_time rounded_up(struct cpu_time time)
{
    return (struct cpu_time){time.user + clock_ticks_ns(1), time.system + clock_ticks_ns(1)};
}

static void add_growth(struct cpu_time *sum, struct cpu_time before, struct cpu_time after)
{
    sum->user += after.user - MIN(before.user, after.user);
    sum->system += after.system - MIN(before.system, after.system);
}

static struct machine_time machine_time(void)
{
    enum { IDLE = 3, IO_WAIT, STEAL = 7 };
    struct machine_time time = {0};
    OWNED(vector) byte_vector text = {0};
    char *at = succeeded(file_read("/proc/stat", &text)) ? strchr((char *)text.items, ' ') : NULL;
    for (int field = 0; at && field <= STEAL; field++) {
        time.stolen = strtoull(at, &at, 10);
        time.wanted += field == IDLE || field == IO_WAIT ? 0 : time.stolen;
    }
    return time;
}

/* A child that is reaped adds its whole life to its parent's figure. */
static bool has_reaped_only_new_children(const struct attached_task *task)
{
    vector_each(child, &task->earlier_children)
        if (!process_stat((int)*child).state)
            return false;
    return task->knows_children;
}

static bool is_attached(const struct cpu_usage *usage, uint32_t pid)
{
    vector_each(task, &usage->attached)
        if (task->pid == (int)pid)
            return true;
    return false;
}

void cpu_usage_start(struct cpu_usage *usage, const struct targets *targets,
                     const struct family *family, task_counter *count, void *count_context)
{
    usage->is_of_program = !targets_are_given(targets);
    if (targets->is_system_wide || targets->cpus.count || targets->cgroup)
        return;
    usage->is_of_tasks = true;
    usage->count = count;
    usage->count_context = count_context;
    usage->family = family;
    usage->follows_children = usage->is_of_program || targets->pids.count;
    usage->reaped_before = reaped_time();
    usage->machine_at_start = machine_time();
    usage->totals_at_start = count ? count(count_context) : (struct task_totals){0};
    vector_each(given, &targets->pids) {
        int pid = thread_process((int)*given);
        if (is_attached(usage, (uint32_t)pid))
            continue;
        struct attached_task task = {.pid = pid};
        task.knows_children = process_children(pid, &task.earlier_children);
        vector_append(&usage->attached, &task, 1);
    }
    OWNED(vector) u32_vector whole = {0};
    vector_each(task, &usage->attached)
        vector_push(&whole, (uint32_t)task->pid);
    vector_each(tid, &targets->tids) {
        int pid = thread_process((int)*tid);
        if (!vector_has(&whole, (uint32_t)pid))
            vector_push(&usage->attached, {.pid = pid, .tid = (int)*tid});
    }
    cpu_usage_poll(usage);
    vector_each(task, &usage->attached) {
        task->at_start = rounded_up(task->latest);
        task->reaped_at_start = rounded_up(task->latest_reaped);
    }
}

static void poll_children(struct cpu_usage *usage)
{
    OWNED(vector) u32_vector living = {0};
    family_processes(usage->family, &living);
    for (size_t i = 0; i < MIN(living.count, MAX_POLLED_CHILDREN); i++) {
        uint32_t pid = living.items[living.count - 1 - i];
        if (is_attached(usage, pid))
            continue;
        uint32_t *known = map_slot(&usage->system_ticks, pid), before = MAX(*known, 1);
        *known = MAX(before, (uint32_t)process_stat((int)pid).system_time + 1);
        usage->children_system += clock_ticks_ns(*known - before);
    }
}

void cpu_usage_poll(struct cpu_usage *usage)
{
    vector_each(task, &usage->attached) {
        struct task_stat stat = task->tid ? thread_stat(task->tid) : process_stat(task->pid);
        if (!stat.state)
            continue;
        task->latest = own_time_of(stat);
        task->latest_reaped = reaped_time_of(stat);
    }
    if (usage->polls_children && usage->follows_children)
        poll_children(usage);
}

struct attached_use cpu_usage_of_attached(struct cpu_usage *usage)
{
    struct attached_use use = {0};
    cpu_usage_poll(usage);
    vector_each(task, &usage->attached) {
        add_growth(&use.own, task->at_start, task->latest);
        if (has_reaped_only_new_children(task))
            add_growth(&use.reaped, task->reaped_at_start, task->latest_reaped);
        else
            use.lacks_reaped |= !task->tid;
    }
    return use;
}

/* It lacks every process that has been reaped by another than Sonde or the program. */
static struct cpu_time accounted_time(const struct cpu_usage *usage, struct attached_use attached,
                                      int program)
{
    struct cpu_time own = attached.own, children = attached.reaped;
    OWNED(vector) u32_vector living = {0};
    if (usage->follows_children)
        family_processes(usage->family, &living);
    if (usage->is_of_program)
        add_growth(&children, usage->reaped_before, reaped_time());
    if (usage->is_of_program && program && !vector_has(&living, (uint32_t)program))
        vector_push(&living, (uint32_t)program);
    vector_each(pid, &living) {
        struct task_stat stat =
            is_attached(usage, *pid) ? (struct task_stat){0} : process_stat((int)*pid);
        add_growth(&children, (struct cpu_time){0}, own_time_of(stat));
        add_growth(&children, (struct cpu_time){0}, reaped_time_of(stat));
    }
    return (struct cpu_time){own.user + children.user,
                             own.system + MAX(children.system, usage->children_system)};
}

/* Events run on while a hypervisor has taken the CPU, and accounting does not. The program may have
 * had more than its share of that, so twice the share is taken off. */
static uint64_t without_stolen(const struct cpu_usage *usage, uint64_t time)
{
    struct machine_time now = machine_time(), before = usage->machine_at_start;
    uint64_t stolen = now.stolen - MIN(before.stolen, now.stolen);
    double share = percent_of(stolen, now.wanted - MIN(before.wanted, now.wanted)) / 100;
    return time - MIN(clock_ticks_ns(stolen), (uint64_t)((double)time * MIN(2 * share, 1)));
}

struct cpu_use cpu_usage_read(struct cpu_usage *usage, int program)
{
    if (!usage->is_of_tasks)
        return (struct cpu_use){0};
    struct attached_use attached = cpu_usage_of_attached(usage);
    struct cpu_time accounted = accounted_time(usage, attached, program);
    struct task_totals totals = usage->count(usage->count_context);
    struct rusage reaped = {0};
    if (usage->is_of_program)
        getrusage(RUSAGE_CHILDREN, &reaped);
    struct cpu_use use = {.system = accounted.system,
                          .followed = totals.time - usage->totals_at_start.time,
                          .switches = totals.switches - usage->totals_at_start.switches,
                          .peak_memory = (uint64_t)reaped.ru_maxrss << 10};
    use.total = MAX(accounted.user + accounted.system, without_stolen(usage, use.followed));
    use.lacks_reaped = attached.lacks_reaped;
    use.unsplit = use.total - accounted.user - accounted.system;
    return use;
}

void cpu_usage_cleanup(struct cpu_usage *usage)
{
    vector_each(task, &usage->attached)
        vector_free(&task->earlier_children);
    vector_free(&usage->attached);
    map_cleanup(&usage->system_ticks);
}
