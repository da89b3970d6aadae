#include "record/samplers/perf/event_plan.h"

#include "base/notes.h"
#include "os/file.h"
#include "perfdata/records/branch.h"
#include "record/events/event_open.h"
#include "record/events/tracing_data.h"
#include "record/offcpu/peek.h"

#include <errno.h>
#include <sys/auxv.h>

#if defined(__x86_64__)
#define UNWINDING_REGISTERS 0xff0fff /* all but the segment registers that the kernel refuses */
#define LEAF_CALLER_REGISTERS 0x1c0  /* bp, sp and ip */
#define LEAF_CALLER_FIELDS (PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)
#elif defined(__aarch64__)
#define UNWINDING_REGISTERS \
    (0x1ffffffff | (getauxval(AT_HWCAP) & HWCAP_SVE ? ARM64_VG_REGISTER : 0))
#define LEAF_CALLER_REGISTERS (1 << 30) /* the link register */
#define LEAF_CALLER_FIELDS PERF_SAMPLE_REGS_USER
#else
#error "Sonde records on x86-64 and arm64"
#endif

#define LBR_CALL_STACK                                                                        \
    (PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_CALL_STACK | PERF_SAMPLE_BRANCH_NO_CYCLES | \
     PERF_SAMPLE_BRANCH_NO_FLAGS | PERF_SAMPLE_BRANCH_HW_INDEX)

enum { MAX_EVENTS_TOLD = 4, SHORTEST_CLOCK_PERIOD = 10000 };

struct planner {
    struct event_plan *plan;
    const struct record_settings *settings;
    struct header *live;
    int tid, cpu; /* where events are tried */
    bool lacks_pmu;
};

static struct perf_event_attr base_attr(const struct planner *planner)
{
    bool has_several = planner->plan->specs.count > 1 || planner->settings->off_cpu;
    return (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .size = PERF_ATTR_SIZE_VER7,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |
                       (has_several ? PERF_SAMPLE_IDENTIFIER : 0),
        .read_format = PERF_FORMAT_ID | PERF_FORMAT_LOST,
        .disabled = 1,
        .enable_on_exec = !targets_are_given(&planner->settings->targets),
        .inherit = planner->tid >= 0,
        .sample_id_all = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
}

static struct perf_event_attr dummy_attr(const struct planner *planner)
{
    struct perf_event_attr attr = base_attr(planner);
    attr.exclude_kernel = attr.exclude_hv = 1;
    return attr;
}

static void set_rate(const struct planner *planner, struct perf_event_attr *attr, bool is_traced)
{
    const struct record_settings *settings = planner->settings;
    uint64_t period = settings->period ?: is_traced && !settings->frequency;
    attr->freq = !period;
    attr->sample_period = period ?: settings->frequency ?: DEFAULT_FREQUENCY;
    uint64_t most = (uint64_t)file_number("/proc/sys/kernel/perf_event_max_sample_rate", INT32_MAX);
    if (!attr->freq || attr->sample_freq <= most)
        return;
    if (settings->frequency != UINT64_MAX)
        note_add(&planner->plan->notes,
                 "kernel.perf_event_max_sample_rate allows only %" PRIu64
                 " Hz; run `sudo sysctl kernel.perf_event_max_sample_rate=%llu` for more",
                 most, attr->sample_freq);
    attr->sample_freq = most;
}

static void set_stacks(struct perf_event_attr *attr, const struct record_settings *settings)
{
    attr->sample_type |= settings->stacks == STACKS_NONE ? 0 : PERF_SAMPLE_CALLCHAIN;
    /* A leaf mostly has no frame record, so its caller must come from the registers and the stack.
     */
    if (settings->stacks == STACKS_FRAME_POINTER) {
        attr->sample_type |= LEAF_CALLER_FIELDS;
        attr->sample_regs_user = LEAF_CALLER_REGISTERS;
        attr->sample_stack_user = LEAF_CALLER_FIELDS & PERF_SAMPLE_STACK_USER ? LEAF_STACK_DUMP : 0;
    }
    if (settings->stacks != STACKS_DWARF)
        return;
    attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    attr->exclude_callchain_user = 1;
    attr->sample_regs_user = UNWINDING_REGISTERS;
    attr->sample_stack_user = settings->stack_dump_size;
}

static uint64_t wanted_branches(const struct record_settings *settings)
{
    /* As perf does: levels alone are replaced, and the event's own levels then apply. */
    if (branch_filter_is_of_levels(settings->branch_sample_type))
        return PERF_SAMPLE_BRANCH_ANY;
    return settings->stacks == STACKS_LBR ? LBR_CALL_STACK : settings->branch_sample_type;
}

static struct error *settle(const struct planner *planner, struct event_spec *spec,
                            struct perf_event_attr *attr, int *failure)
{
    bool is_traced = spec->tracepoint || spec->probe.control;
    *attr = base_attr(planner);
    set_rate(planner, attr, is_traced || spec->attr.type == PERF_TYPE_BREAKPOINT);
    set_stacks(attr, planner->settings);
    attr->sample_type |= is_traced ? PERF_SAMPLE_RAW : 0;
    attr->branch_sample_type = wanted_branches(planner->settings);
    attr->sample_type |= attr->branch_sample_type ? PERF_SAMPLE_BRANCH_STACK : 0;
    /* Newer kernels want this too from a user who must leave the kernel out. */
    attr->exclude_callchain_kernel = 1;
    TRY(event_spec_settle(spec, attr, planner->tid, planner->cpu, failure));
    attr->exclude_callchain_kernel = attr->exclude_kernel;
    if (attr_is_clock(attr) && !attr->freq && attr->sample_period < SHORTEST_CLOCK_PERIOD) {
        attr->sample_period = SHORTEST_CLOCK_PERIOD;
        note_add(&planner->plan->notes, "the kernel's timer allows no period under %d ns",
                 SHORTEST_CLOCK_PERIOD);
    }
    /* With this field, a software event samples every occurrence whatever its period. */
    attr->sample_type |= attr->freq ? PERF_SAMPLE_PERIOD : 0;
    return NULL;
}

/* Takes the error of an event that was to have branch stacks. */
static struct error *branch_refusal(const struct planner *planner, const struct event_spec *spec,
                                    struct error *error, int failure)
{
    OWNED(free) char *filter = branch_filter_text(wanted_branches(planner->settings));
    OWNED(free) char *context = xformat("branch filter %s", filter);
    if (!event_is_absent(failure) && failure != EINVAL)
        return error_in(context, error);
    error_free(error);
    return error_new(
        ERROR_UNSUPPORTED, "this machine refuses the %s with %s; %s", context, spec->name,
        planner->settings->stacks == STACKS_LBR ? "try --call-graph dwarf"
        : has_branch_hardware()                 ? "try -b, or another event"
                                : "it has no LBR or BRBE, and following branches in software takes "
                                  "a command, -p or -t, and no -a, -C, -G, -e or --off-cpu");
}

static struct error *choose_default(struct planner *planner)
{
    event_specs *specs = &planner->plan->specs;
    if (wanted_branches(planner->settings))
        return event_specs_parse(specs, "cycles");
    if (!planner->settings->off_cpu) {
        TRY(event_specs_parse(specs, "cycles"));
        OWNED(event_spec) struct event_spec tried = event_spec_copy(&specs->items[0]);
        struct perf_event_attr attr;
        int failure;
        error_free(settle(planner, &tried, &attr, &failure));
        planner->lacks_pmu = event_is_absent(failure);
        if (!planner->lacks_pmu)
            return NULL;
        event_specs_cleanup(specs);
    }
    return event_specs_parse(specs, "cpu-clock");
}

static struct error *plan_named(const struct planner *planner, struct event_spec *spec)
{
    struct event_plan *plan = planner->plan;
    struct perf_event_attr attr;
    int failure;
    struct error *error = settle(planner, spec, &attr, &failure);
    if (error)
        return attr.branch_sample_type ? branch_refusal(planner, spec, error, failure) : error;
    if (attr.exclude_kernel && event_spec_is_of_kernel(spec))
        return spec->lost_kernel
                   ? event_refusal(spec->name, &(struct perf_event_attr){0}, EACCES)
                   : error_new(ERROR_USAGE,
                               "%s can never fire: it happens in the kernel, which :u leaves out",
                               spec->name);
    if (spec->is_member)
        attr.disabled = attr.enable_on_exec = 0; /* it follows its leader */
    struct event *event = header_add_event(planner->live, &attr);
    event_rename(event, xstrdup(spec->name));
    vector_push(&plan->events, {attr, RING_SAMPLES, event, .spec = spec});
    plan->samples_kernel |= !attr.exclude_kernel;

    OWNED(free)
    char *rate = xformat(attr.freq ? "at %llu Hz" : "with a period of %llu", attr.sample_period);
    if (plan->specs.count > MAX_EVENTS_TOLD)
        note_add(&plan->notes, "sampling %zu events", plan->specs.count);
    else
        note_add(&plan->notes, "sampling %s %s%s", spec->name, rate,
                 planner->lacks_pmu ? " (this machine has no PMU for cycles)" : "");
    if (spec->lost_precise)
        note_add(&plan->notes,
                 "this machine is less precise than was asked, so it falls back to %s: a sample "
                 "may land a few instructions late",
                 spec->name);
    if (spec->lost_kernel)
        note_add(&plan->notes,
                 "kernel samples and names will be missing, since kernel.perf_event_paranoid is "
                 "%ld; run `sudo sysctl kernel.perf_event_paranoid=1` to include them",
                 paranoid_level());
    return NULL;
}

static size_t end_of_group(const event_specs *specs, size_t leader)
{
    size_t end = leader + 1;
    while (end < specs->count && specs->items[end].is_member)
        end++;
    return end;
}

/* Software events are never multiplexed, so a group does nothing for them. Without it, a clock can
 * be switched alone. */
static void dissolve_software_groups(event_specs *specs)
{
    for (size_t first = 0, end; first < specs->count; first = end) {
        bool is_software = true;
        end = end_of_group(specs, first);
        for (size_t i = first; i < end; i++)
            is_software &= specs->items[i].attr.type == PERF_TYPE_SOFTWARE ||
                           specs->items[i].attr.type == PERF_TYPE_TRACEPOINT;
        for (size_t i = first; i < end; i++)
            specs->items[i].is_member &= !is_software;
    }
}

/* Others, such as page faults, stay with the tasks, where switching cannot make them miss a hit. */
static void plan_stand_ins(struct event_plan *plan)
{
    for (size_t first = 0, end; first < plan->specs.count; first = end) {
        bool is_of_time = true;
        end = end_of_group(&plan->specs, first);
        for (size_t i = first; i < end; i++) {
            const struct perf_event_attr *attr = &plan->events.items[i].attr;
            is_of_time &= attr_is_clock(attr) || attr->type == PERF_TYPE_HARDWARE;
        }
        for (size_t i = first; i < end; i++)
            plan->events.items[i].has_stand_in = is_of_time;
    }
}

static void plan_side_records(const struct planner *planner)
{
    struct perf_event_attr attr = dummy_attr(planner);
    attr.mmap = attr.mmap2 = attr.build_id = attr.comm = attr.comm_exec = attr.task = 1;
    attr.mmap_data = planner->settings->keeps_stack_dumps; /* perf reads .eh_frame through them */
    attr.ksymbol = planner->plan->samples_kernel;
    /* On the side, it counts the tasks' CPU time and their context switches. */
    attr.read_format |= PERF_FORMAT_TOTAL_TIME_RUNNING;
    if (planner->plan->samples_kernel && planner->tid >= 0) {
        attr.config = PERF_COUNT_SW_CONTEXT_SWITCHES;
        attr.sample_period = attr.exclude_kernel = 0;
    }
    vector_push(&planner->plan->events, {attr, RING_SIDE, .event = planner->live->events.items[0]});
}

static void plan_waits(const struct planner *planner)
{
    const struct record_settings *settings = planner->settings;
    struct event_plan *plan = planner->plan;
    struct perf_event_attr switches = dummy_attr(planner), stacks = base_attr(planner),
                           peeks = peek_attr(settings->stack_dump_size);
    switches.context_switch = 1;
    stacks.config = PERF_COUNT_SW_CONTEXT_SWITCHES;
    set_stacks(&stacks, settings);
    bool wants_stacks = settings->stacks != STACKS_NONE;
    OWNED(close) int fd = wants_stacks ? event_open(&stacks, planner->tid, planner->cpu, -1) : -1;
    struct event *blocked = header_add_event(planner->live, fd < 0 ? &switches : &stacks);
    replace_string(&blocked->name, xstrdup(wait_event_name(STATE_BLOCKED)));
    blocked->role = EVENT_SWITCH;
    header_add_event(planner->live, &peeks)->role = EVENT_PEEK;
    vector_push(&plan->events, {switches, RING_SWITCHES, .event = blocked});
    if (fd >= 0)
        vector_push(&plan->events, {stacks, RING_SAMPLES, .event = blocked});
    else if (wants_stacks)
        note_add(&plan->notes,
                 "off-CPU times are exact, but their stacks are approximate or absent, since "
                 "kernel.perf_event_paranoid is %ld; run `sudo sysctl "
                 "kernel.perf_event_paranoid=1` for exact ones",
                 paranoid_level());
    plan->samples_kernel |= fd >= 0;
}

struct error *event_plan_make(struct event_plan *plan, const struct record_settings *settings,
                              int program, struct header *live)
{
    OWNED(vector) u32_vector cpus = {0};
    targets_cpus(&settings->targets, &cpus);
    struct planner planner = {plan, settings, live,
                              targets_sample_task(&settings->targets, program),
                              .cpu = (int)cpus.items[0]};
    vector_each(spec, &settings->events)
        vector_push(&plan->specs, event_spec_copy(spec));
    if (!plan->specs.count)
        TRY(choose_default(&planner));
    dissolve_software_groups(&plan->specs);
    vector_each(spec, &plan->specs)
        TRY(plan_named(&planner, spec));
    plan_stand_ins(plan);
    if (settings->off_cpu)
        plan_waits(&planner);
    plan_side_records(&planner);
    return tracing_data_write(&plan->specs, &live->tracing_data);
}

bool has_branch_hardware(void)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_HARDWARE,
        .size = PERF_ATTR_SIZE_VER7,
        .config = PERF_COUNT_HW_CPU_CYCLES,
        .sample_period = INT32_MAX,
        .sample_type = PERF_SAMPLE_BRANCH_STACK,
        .branch_sample_type = PERF_SAMPLE_BRANCH_ANY,
        .disabled = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
    };
    OWNED(close) int fd = event_open(&attr, 0, -1, -1);
    return fd >= 0;
}

void event_plan_cleanup(struct event_plan *plan)
{
    event_specs_cleanup(&plan->specs);
    vector_free(&plan->events);
    strings_cleanup(&plan->notes);
}
