/*
 * What kernels and PMU drivers refuse, for mock_pmu.c. Each rule names the function of Linux that
 * has it. $MOCK_LINUX is a version such as 5.4; the default is the newest. $MOCK_CPU is one of:
 *
 *   intel       one kind of core, with PEBS and LBR
 *   hybrid      the same with two: type 4 on CPU 0, and type 10 on the others
 *   amd         precise events go to IBS
 *   arm         PMUv3 with BRBE
 *   biglittle   PMUv3 without: type 8 on CPU 0, and type 9 on the others
 *   apple       the M1's PMU, with the same two kinds of core
 *   none        no PMU
 *   uninterrupted  a PMU without an interrupt, and the kernel knows it
 *   silent      a virtual PMU whose interrupts never arrive
 *   still       one that does not even count
 *
 * Without it, every event is accepted. With $MOCK_WATCHDOG, one counter is always taken.
 */
#include <errno.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COUNTERS = 4, SLOTS = 0x400, TOPDOWN_RETIRING = 0x8000, MSR_TYPE = 22, UNCORE_TYPE = 23 };

struct request {
    struct perf_event_attr attr;
    int pid, cpu;
    const struct perf_event_attr *leader; /* NULL if it has none */
    int members;                          /* that its group has so far, besides the leader */
    unsigned pmu;                         /* the type of the PMU that takes it */
};

static bool cpu_is(const char *name)
{
    return strcmp(getenv("MOCK_CPU") ?: "", name) == 0;
}

static bool is_before(long major, long minor)
{
    char *rest;
    long own = strtol(getenv("MOCK_LINUX") ?: "99.0", &rest, 10);
    return own < major || (own == major && strtol(rest + 1, NULL, 10) < minor);
}

static bool is_arm(void)
{
    return cpu_is("arm") || cpu_is("biglittle") || cpu_is("apple");
}

static unsigned pmu_of_cpu(int cpu)
{
    if (cpu_is("biglittle") || cpu_is("apple"))
        return cpu > 0 ? 9 : 8;
    return cpu_is("arm") ? 8 : cpu_is("hybrid") && cpu > 0 ? 10 : PERF_TYPE_RAW;
}

static bool is_generic(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
}

static bool has_branches(const struct perf_event_attr *attr)
{
    return attr->sample_type & PERF_SAMPLE_BRANCH_STACK;
}

/* event_has_any_exclude_flag */
static bool excludes_any(const struct perf_event_attr *attr)
{
    return attr->exclude_user || attr->exclude_kernel || attr->exclude_hv || attr->exclude_idle ||
           attr->exclude_host || attr->exclude_guest;
}

/* perf_copy_attr, and the start of perf_event_open. With $MOCK_USER, as for an ordinary user. */
static int check_attr(const struct request *request)
{
    const struct perf_event_attr *attr = &request->attr;
    __u64 flags;
    memcpy(&flags, &attr->read_format + 1, sizeof(flags));
    int known_flags = is_before(5, 1)    ? 29
                      : is_before(5, 4)  ? 31
                      : is_before(5, 7)  ? 32
                      : is_before(5, 12) ? 33
                                         : 63;
    if (flags >> known_flags || (is_before(6, 0) && attr->read_format >= PERF_FORMAT_LOST) ||
        (is_before(5, 5) && attr->sample_type >= PERF_SAMPLE_AUX) ||
        (is_before(5, 7) && attr->branch_sample_type >= PERF_SAMPLE_BRANCH_HW_INDEX))
        return EINVAL;
    return getenv("MOCK_USER") && (!attr->exclude_kernel || request->pid < 0) ? EACCES : 0;
}

/* perf_init_event, and the test of the CPU in x86_pmu_event_init and armpmu_event_init */
static int find_pmu(struct request *request)
{
    struct perf_event_attr *attr = &request->attr;
    unsigned named =
        is_generic(attr) ? (unsigned)(attr->config >> PERF_PMU_TYPE_SHIFT) : attr->type;
    if (is_generic(attr) && named && is_before(5, 13))
        return EINVAL; /* it is taken for part of the event's number */
    if (is_generic(attr) && named && is_arm() && is_before(6, 6))
        return ENOENT;
    if (is_generic(attr))
        attr->config &= PERF_HW_EVENT_MASK;
    /* The first PMU that wants it gets it. */
    bool is_open_to_all = !named || (named == PERF_TYPE_RAW && is_arm());
    request->pmu = is_open_to_all ? pmu_of_cpu(request->cpu) : named;
    if (request->cpu >= 0)
        return request->pmu == pmu_of_cpu(request->cpu) ? 0 : ENOENT;
    return request->pmu == pmu_of_cpu(0) || request->pmu == pmu_of_cpu(1) ? 0 : ENOENT;
}

/* x86_pmu_hw_config, x86_setup_perfctr, set_ext_hw_attr and intel_pmu_hw_config */
static int check_x86(const struct request *request)
{
    const struct perf_event_attr *attr = &request->attr;
    if (attr->precise_ip > (cpu_is("intel") ? 3 : cpu_is("hybrid")))
        return EOPNOTSUPP;
    if (has_branches(attr) && !cpu_is("intel") && !cpu_is("hybrid") && !cpu_is("silent"))
        return EOPNOTSUPP;
    if (attr->sample_period && !attr->freq && attr->sample_period < 32)
        return EINVAL;
    if (attr->type == PERF_TYPE_HARDWARE && attr->config == PERF_COUNT_HW_STALLED_CYCLES_BACKEND)
        return ENOENT;
    if (attr->type == PERF_TYPE_HW_CACHE && attr->config == PERF_COUNT_HW_CACHE_L1I)
        return request->pmu == PERF_TYPE_RAW ? EINVAL : 0; /* only the small cores count them */
    if (attr->type == PERF_TYPE_RAW && attr->config == TOPDOWN_RETIRING)
        return request->leader && request->leader->config == SLOTS && !attr->sample_period ? 0
                                                                                           : EINVAL;
    return 0;
}

/* forward_event_to_ibs and perf_ibs_init */
static int check_ibs(const struct request *request)
{
    const struct perf_event_attr *attr = &request->attr;
    if (attr->precise_ip > 2 || has_branches(attr))
        return EOPNOTSUPP;
    if (attr->type != PERF_TYPE_HARDWARE || attr->config != PERF_COUNT_HW_CPU_CYCLES)
        return ENOENT;
    return excludes_any(attr) ? EINVAL : 0;
}

/* armpmu_map_event, armv8pmu_set_event_filter, m1_pmu_set_event_filter, brbe_branch_attr_valid */
static int check_arm(const struct request *request)
{
    const struct perf_event_attr *attr = &request->attr;
    if (has_branches(attr) &&
        (!cpu_is("arm") || (attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK)))
        return EOPNOTSUPP;
    if (attr->type == PERF_TYPE_HARDWARE && attr->config == PERF_COUNT_HW_REF_CPU_CYCLES)
        return ENOENT;
    return (cpu_is("apple") ? !attr->exclude_guest : attr->exclude_idle) ? EOPNOTSUPP : 0;
}

/* validate_group. Arm's driver passes over a leader that is off. */
static int check_group(const struct request *request)
{
    const struct perf_event_attr *leader = request->leader;
    if (!leader)
        return 0;
    if (cpu_is("amd") && leader->precise_ip)
        return EINVAL; /* IBS is another PMU */
    bool is_passed_over = is_arm() && leader->disabled && !leader->enable_on_exec;
    return !is_passed_over + request->members >= COUNTERS ? EINVAL : 0;
}

/* msr_event_init and rapl_pmu_event_init */
static int check_other_pmu(const struct request *request)
{
    const struct perf_event_attr *attr = &request->attr;
    return attr->sample_period || excludes_any(attr) ||
                   (attr->type == UNCORE_TYPE && request->cpu < 0)
               ? EINVAL
               : 0;
}

/* For an event that needs hardware. Returns errno or 0. */
static int check_hardware(struct request *request)
{
    const struct perf_event_attr *attr = &request->attr;
    if (!getenv("MOCK_CPU"))
        return 0;
    if (attr->type == MSR_TYPE || attr->type == UNCORE_TYPE)
        return check_other_pmu(request);
    if (cpu_is("none"))
        return ENOENT;
    int failure = find_pmu(request);
    if (!failure)
        failure = is_arm()                            ? check_arm(request)
                  : cpu_is("amd") && attr->precise_ip ? check_ibs(request)
                                                      : check_x86(request);
    /* PERF_PMU_CAP_NO_INTERRUPT, in perf_event_open */
    if (!failure && cpu_is("uninterrupted") && attr->sample_period)
        return EOPNOTSUPP;
    return failure ?: check_group(request);
}
