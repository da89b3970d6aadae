#include "record/events/pmu_probe.h"

#include "os/clock.h"
#include "record/events/event_open.h"
#include "record/events/event_trial.h"
#include "record/events/ring.h"

#include <sched.h>
#include <sys/ioctl.h>

/* A working PMU interrupts in the first round or two. */
enum { PROBE_PERIOD = 200000, STEPS_IN_A_ROUND = 100000, MIN_ROUNDS = 100 };
#define MIN_PROBE_TIME (20 * NS_PER_MS)

static const struct perf_event_attr counting = {
    .size = PERF_ATTR_SIZE_VER7,
    .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
    .disabled = 1,
};

static struct perf_event_attr sampling(void)
{
    return (struct perf_event_attr){.size = PERF_ATTR_SIZE_VER7,
                                    .sample_period = PROBE_PERIOD,
                                    .sample_type = PERF_SAMPLE_IP,
                                    .disabled = 1};
}

/* Tries a generic event on this thread and that CPU, or for -1 on each kind of core. */
static int try_generic(const char *name, struct perf_event_attr *attr, int cpu)
{
    OWNED(event_specs) event_specs specs = {0};
    error_free(event_specs_parse(&specs, name));
    int failure = -1;
    vector_each(spec, &specs) {
        struct event_trial trial = event_trial_of(spec, *attr, 0, cpu);
        if (!failure || !event_spec_runs_on(spec, cpu))
            continue;
        if (spec->cpus.count && cpu < 0)
            trial.cpu = (int)spec->cpus.items[0];
        failure = event_trial_run(&trial);
        *attr = failure ? *attr : trial.attr;
    }
    return failure;
}

static bool is_refused(const char *name, struct perf_event_attr attr)
{
    return event_is_refused(try_generic(name, &attr, -1));
}

bool pmu_exists(void)
{
    static int exists = -1;
    if (exists < 0)
        exists = !is_refused("cycles", counting) || !is_refused("instructions", counting);
    return exists;
}

static void run_a_round(void)
{
    for (volatile int step = 0; step < STEPS_IN_A_ROUND; step++)
        continue;
}

static bool gives_no_sample(int fd)
{
    struct ring ring;
    if (!ring_map(&ring, fd, (uint64_t)getpagesize()))
        return false;
    /* It stops after one sample. Where interrupts are slow, more could leave the thread no time. */
    bool is_on = ioctl(fd, PERF_EVENT_IOC_REFRESH, 1) == 0;
    /* Both limits must pass, since a hypervisor can take the CPU while the clock runs. */
    uint64_t end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + MIN_PROBE_TIME;
    for (int round = 0;
         is_on && !ring.head && (round < MIN_ROUNDS || clock_ns(CLOCK_THREAD_CPUTIME_ID) < end);
         round++) {
        run_a_round();
        ring_begin(&ring);
    }
    ring_unmap(&ring);
    return is_on && !ring.head;
}

static bool counts_nothing(int fd)
{
    struct {
        uint64_t value, enabled, running;
    } count;
    run_a_round();
    return read(fd, &count, sizeof(count)) == sizeof(count) && count.running && !count.value;
}

/* Runs the test on this thread's cycles. False if it cannot be run. */
static bool cycles_show(bool fault(int fd), struct perf_event_attr attr)
{
    /* On a hybrid CPU, an event counts on only one kind of core. */
    int cpu = sched_getcpu();
    cpu_set_t allowed, here;
    CPU_ZERO(&here);
    CPU_SET((size_t)cpu, &here);
    if (try_generic("cycles", &attr, cpu) != 0 ||
        sched_getaffinity(0, sizeof(allowed), &allowed) != 0 ||
        sched_setaffinity(0, sizeof(here), &here) != 0)
        return false;
    attr.disabled = attr.sample_period != 0;
    attr.pinned = 1; /* so that it does not wait its turn behind other people's events */
    OWNED(close) int fd = event_open(&attr, 0, cpu, -1);
    bool is_faulty = fd >= 0 && fault(fd);
    sched_setaffinity(0, sizeof(allowed), &allowed);
    return is_faulty;
}

bool pmu_stands_still(void)
{
    static int stands_still = -1;
    if (stands_still < 0)
        stands_still = cycles_show(counts_nothing, counting);
    return stands_still;
}

static enum pmu_state try_sampling(void)
{
    struct perf_event_attr attr = sampling();
    int failure = try_generic("cycles", &attr, -1);
    if (!failure)
        return cycles_show(gives_no_sample, sampling()) ? PMU_NEVER_INTERRUPTS : PMU_WORKS;
    return !event_is_refused(failure)       ? PMU_UNTRIED
           : !pmu_exists()                  ? PMU_ABSENT
           : is_refused("cycles", counting) ? PMU_LACKS_CYCLES
                                            : PMU_CANNOT_SAMPLE;
}

enum pmu_state pmu_sampling_state(void)
{
    static int state = -1;
    if (state < 0)
        state = (int)try_sampling();
    return (enum pmu_state)state;
}

const char *why_cycles_give_no_samples(void)
{
    static const char *const causes[] = {
        [PMU_ABSENT] = "this machine has no PMU for cycles",
        [PMU_LACKS_CYCLES] = "this machine's PMU has no event for cycles",
        [PMU_CANNOT_SAMPLE] =
            "this machine's PMU counts cycles, but has no interrupt to sample them",
        [PMU_NEVER_INTERRUPTS] =
            "this machine's PMU accepts cycles but never interrupts, as in some virtual machines",
    };
    return causes[pmu_sampling_state()];
}

bool has_branch_hardware(void)
{
    struct perf_event_attr attr = sampling();
    attr.sample_type |= PERF_SAMPLE_BRANCH_STACK;
    attr.branch_sample_type = PERF_SAMPLE_BRANCH_ANY;
    return try_generic("cycles", &attr, -1) == 0 && !why_cycles_give_no_samples();
}
