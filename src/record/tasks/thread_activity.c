#include "record/tasks/thread_activity.h"

#include "os/clock.h"

#include <sys/param.h>

/* The CPU time that it takes a thread to wake up and stop. */
#define WAKING_TIME (NS_PER_MS / 10)

bool thread_activity_look(struct thread_activity *activity, uint64_t now, uint64_t max_rest)
{
    if (now < activity->next_look)
        return false;
    struct thread_usage usage = thread_probe_usage(&activity->probe);
    bool has_run = usage.turns != activity->seen.turns || usage.cpu_time != activity->seen.cpu_time;
    activity->seen = usage;
    if (activity->asleep_since && !has_run)
        activity->next_look = now + MIN((now - activity->asleep_since) / 4, max_rest);
    if (!has_run) /* it still sleeps, or waits for a CPU */
        return false;
    struct task_stat status;
    bool is_running = thread_probe_stat(&activity->probe, &status) && status.state == 'R';
    activity->asleep_since = is_running ? 0 : clock_ns(CLOCK_MONOTONIC);
    return is_running;
}

uint64_t thread_activity_asleep_since(const struct thread_activity *activity, uint64_t turns)
{
    if (!activity->asleep_since)
        return 0;
    struct thread_usage usage = thread_probe_usage(&activity->probe);
    bool has_only_woken = usage.turns <= activity->seen.turns + turns &&
                          usage.cpu_time < activity->seen.cpu_time + WAKING_TIME;
    return has_only_woken ? activity->asleep_since : 0;
}
