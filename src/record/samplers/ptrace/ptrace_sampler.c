#include "record/samplers/ptrace/ptrace_sampler.h"

#include "base/notes.h"
#include "base/pack.h"
#include "os/clock.h"
#include "record/samplers/ptrace/record_pipe.h"
#include "record/samplers/ptrace/tracee_sample.h"
#include "record/samplers/softbranch/branch_trace.h"
#include "record/tasks/task_memory.h"
#include "record/tasks/thread_probe.h"
#include "record/tracer/syscall_restart.h"
#include "record/tracer/tracer_process.h"

/* Each sample stops its thread, so they are rarer than the kernel's. */
enum { USUAL_FREQUENCY = 1000, BRANCH_FREQUENCY = 100, HIGHEST_FREQUENCY = 10000 };
enum { MAX_LEADING_EMPTY_STACKS = 50 };
enum { EVENT_ID = 1, MAX_COPIES = 256 };
/* How long before a tick our own waking may have taken the CPU from a thread. */
#define TICK_DELAY (NS_PER_MS / 20)

struct sampled_process {
    unsigned threads;
    bool has_executed; /* before that it is still a copy of Sonde */
    struct code_mappings mappings;
    struct process_probe probe;
    uint64_t faults; /* when the mappings were read */
};

struct sampled_thread {
    struct sampled_process *process;
    char name[THREAD_NAME_SIZE];
    uint64_t sampled_time; /* the CPU time that samples stand for */
    uint64_t interrupted_at;
    struct tracee_sample sample;
    uint64_t next_trace; /* the CPU time at which one is due */
    uint32_t cpu;
};

struct ptrace_sampler {
    const struct record_settings *settings;
    struct perf_event_attr attr;
    uint64_t period;
    struct tracer_process tracer;
    struct record_pipe pipe;

    /* Of use only in the tracer's process. */
    uint64_t dropped_samples;
    struct branch_follower *follower; /* NULL unless branches are wanted */
    unsigned leading_empty_stacks;
};

static struct record_origin origin_of(const struct tracee *tracee)
{
    return (struct record_origin){
        .pid = tracee->pid, .tid = tracee->tid, .time = clock_ns(CLOCK_MONOTONIC), .id = EVENT_ID};
}

static void write_task(struct ptrace_sampler *sampler, uint32_t type, const struct tracee *tracee,
                       const struct tracee *parent)
{
    struct record_origin origin = origin_of(tracee);
    struct task_record task = {tracee->pid, parent->pid, tracee->tid, parent->tid, false};
    task_record_encode(&sampler->pipe.records, type, &task, &sampler->attr, &origin);
}

static void write_name(struct ptrace_sampler *sampler, struct tracee *tracee, const char *name,
                       bool is_exec)
{
    struct record_origin origin = origin_of(tracee);
    memcpy(tracee->sampled->name, name, THREAD_NAME_SIZE);
    comm_encode(&sampler->pipe.records,
                &(struct comm_record){tracee->pid, tracee->tid, name, is_exec}, &sampler->attr,
                &origin);
}

static bool has_mapping(const struct code_mappings *known, const struct mapping_record *mapping)
{
    const struct mapping_record *old = code_mappings_find(known, mapping->start);
    return old && old->start == mapping->start && old->length == mapping->length &&
           old->is_code == mapping->is_code && old->file_offset == mapping->file_offset &&
           old->inode.number == mapping->inode.number && text_equal(old->path, mapping->path);
}

/* Code cannot run from a new file without a page fault, so most samples can skip this. */
static void write_new_mappings(struct ptrace_sampler *sampler, const struct tracee *tracee,
                               uint64_t ip)
{
    struct sampled_process *process = tracee->sampled->process;
    uint64_t faults = process_probe_faults(&process->probe);
    if (faults && faults == process->faults && code_mappings_find(&process->mappings, ip))
        return;
    process->faults = faults;
    OWNED(code_mappings) struct code_mappings known = process->mappings;
    /* perf needs data mappings to unwind stack dumps. */
    process->mappings =
        (struct code_mappings){.has_file_data = sampler->settings->keeps_stack_dumps};
    code_mappings_read(&process->mappings, tracee->pid, tracee->tid);
    struct record_origin origin = origin_of(tracee);
    size_t before = sampler->pipe.records.count;
    vector_each(mapping, &process->mappings.list)
        if (!has_mapping(&known, mapping))
            mapping_encode(&sampler->pipe.records, mapping, &sampler->attr, &origin);
    /* Sonde must open a new file while its process still lives. */
    sampler->pipe.is_urgent |= sampler->pipe.records.count != before;
}

static void write_losses(struct ptrace_sampler *sampler)
{
    struct record_origin origin = {-1, -1, .time = clock_ns(CLOCK_MONOTONIC), .id = EVENT_ID};
    if (sampler->dropped_samples)
        lost_encode(&sampler->pipe.records, sampler->dropped_samples, &sampler->attr, &origin);
    sampler->dropped_samples = 0;
}

static void write_samples(struct ptrace_sampler *sampler, const struct tracee *tracee,
                          uint64_t cpu_time, uint64_t copies, const branch_vector *branches)
{
    byte_vector *out = &sampler->pipe.records;
    const struct sampled_thread *thread = tracee->sampled;
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (record_pipe_is_full(&sampler->pipe)) {
        sampler->dropped_samples += copies;
        return;
    }
    write_losses(sampler);
    for (uint64_t i = 0; i < copies; i++) {
        size_t begin = record_begin(out, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER);
        pack_u64(out, thread->sample.ip);
        pack_u32(out, (uint32_t)tracee->pid);
        pack_u32(out, (uint32_t)tracee->tid);
        pack_u64(out, now);
        pack_u64(out, thread->cpu);
        pack_u64(out, cpu_time / copies);
        tracee_sample_pack(out, &thread->sample, &sampler->attr, branches->items, branches->count);
        record_end(out, begin, NULL, NULL);
    }
}

static uint64_t time_owed(const struct ptrace_sampler *sampler, const struct sampled_thread *thread,
                          uint64_t cpu_time)
{
    /* Ticks also come while it waits for a CPU, which must not make traces more frequent. */
    if (sampler->follower && cpu_time < thread->next_trace)
        return 0;
    /* A repeated trace would count its branches again, so periods vary instead. */
    uint64_t unit = sampler->follower ? 1 : sampler->period;
    uint64_t unsampled = cpu_time + unit / 2; /* to the nearest */
    return (unsampled - MIN(unsampled, thread->sampled_time)) / unit * unit;
}

/* The sample stays where the timer fired: that, not the end of the trace, is where time goes. */
static void write_trace(struct ptrace_sampler *sampler, struct tracee *tracee,
                        const struct thread_registers *registers, uint64_t cpu_time)
{
    struct sampled_thread *thread = tracee->sampled;
    const branch_vector *branches =
        branch_follower_trace(sampler->follower, tracee, registers, &thread->process->mappings);
    /* llvm-profgen reads nothing from a recording whose first sample has no branches. */
    if (!branches->count && sampler->leading_empty_stacks < MAX_LEADING_EMPTY_STACKS) {
        sampler->leading_empty_stacks++;
    } else {
        sampler->leading_empty_stacks = MAX_LEADING_EMPTY_STACKS;
        write_samples(sampler, tracee, cpu_time, 1, branches);
    }
    thread->next_trace += sampler->period;
    /* However high the rate, the thread gets to run as well. */
    tracee->activity.next_look = clock_ns(CLOCK_MONOTONIC) + sampler->period / 8;
}

static void on_pause(void *context, struct tracee *tracee)
{
    struct ptrace_sampler *sampler = context;
    struct sampled_thread *thread = tracee->sampled;
    struct thread_activity *activity = &tracee->activity;
    struct thread_registers registers;
    struct task_stat status;
    if (!tracee->is_interrupted || tracee->is_leaving || !thread->process->has_executed)
        return;
    struct thread_usage at_tick = activity->seen;
    activity->seen = thread_probe_usage(&activity->probe);
    uint64_t waited = activity->seen.waiting_time - at_tick.waiting_time;
    bool was_off_cpu = waited > clock_ns(CLOCK_MONOTONIC) - thread->interrupted_at + TICK_DELAY;
    uint64_t owed = time_owed(sampler, thread, activity->seen.cpu_time);
    /* Threads gather at the calls in which they sleep or lose their CPU, but spent their time
     * elsewhere: the next sample gets it. */
    if (!owed || !tracee_get_registers(tracee, &registers) || call_is_waiting(&registers) ||
        (was_off_cpu && registers.call >= 0) || (waited && call_offers_cpu(&registers)) ||
        !thread_probe_stat(&activity->probe, &status))
        return;
    thread->cpu = status.cpu;
    if (!text_equal(status.name, thread->name))
        write_name(sampler, tracee, status.name, false);
    write_new_mappings(sampler, tracee, registers.ip);
    tracee_sample_take(&thread->sample, &sampler->attr, tracee, &registers);
    thread->sampled_time += owed;
    if (sampler->follower)
        write_trace(sampler, tracee, &registers, owed);
    else /* One sample for each period, since most views count samples. */
        write_samples(sampler, tracee, owed, MIN(MAX(owed / sampler->period, 1), MAX_COPIES),
                      &(branch_vector){0});
}

static void on_tick(void *context, struct tracee *tracee, uint64_t now)
{
    (void)context;
    if (!tracee->sampled->process->has_executed)
        return;
    tracee->sampled->interrupted_at = now;
    tracer_ask_for_pause(tracee);
}

static void count_from_now(const struct ptrace_sampler *sampler, const struct tracee *tracee)
{
    struct sampled_thread *thread = tracee->sampled;
    thread->sampled_time = thread_probe_usage(&tracee->activity.probe).cpu_time;
    thread->next_trace = thread->sampled_time + sampler->period / 2;
}

static void on_birth(void *context, struct tracee *tracee, const struct tracee *creator)
{
    struct ptrace_sampler *sampler = context;
    struct sampled_thread *thread = tracee->sampled = xcalloc(1, sizeof(*thread));
    count_from_now(sampler, tracee);
    const struct tracee *sibling = tracer_find_sibling(tracee);
    if (sibling) {
        thread->process = sibling->sampled->process;
    } else {
        thread->process = xcalloc(1, sizeof(*thread->process));
        thread->process->has_executed = creator || targets_has_tasks(&sampler->settings->targets);
        process_probe_open(&thread->process->probe, tracee->pid);
    }
    thread->process->threads++;
    if (creator)
        write_task(sampler, PERF_RECORD_FORK, tracee, creator);
}

static void on_exec(void *context, struct tracee *tracee)
{
    struct sampled_thread *thread = tracee->sampled;
    count_from_now(context, tracee);
    thread->process->has_executed = true;
    thread->process->mappings.list.count = 0;
    struct task_stat status;
    if (thread_probe_stat(&tracee->activity.probe, &status))
        write_name(context, tracee, status.name, true);
    write_new_mappings(context, tracee, 0);
}

static void on_end(void *context, struct tracee *tracee, bool has_exited)
{
    struct ptrace_sampler *sampler = context;
    struct sampled_process *process = tracee->sampled->process;
    if (has_exited && process->has_executed)
        write_task(sampler, PERF_RECORD_EXIT, tracee, tracee);
    if (--process->threads == 0) {
        code_mappings_cleanup(&process->mappings);
        process_probe_cleanup(&process->probe);
        free(process);
    }
    vector_free(&tracee->sampled->sample.fields);
    free(TAKE(tracee->sampled));
}

static void on_idle(void *context)
{
    struct ptrace_sampler *sampler = context;
    sampler->pipe.is_urgent |=
        sampler->period > NS_PER_MS; /* the next tick may be long in coming */
    record_pipe_flush(&sampler->pipe);
}

static void on_finish(void *context, string_vector *notes)
{
    struct ptrace_sampler *sampler = context;
    char *warning = sampler->follower ? branch_follower_warning(sampler->follower) : NULL;
    if (warning)
        vector_push(notes, warning);
    write_losses(sampler);
    record_pipe_finish_writing(&sampler->pipe);
}

static uint64_t choose_frequency(const struct record_settings *settings)
{
    uint64_t usual = settings->branch_sample_type ? BRANCH_FREQUENCY : USUAL_FREQUENCY;
    uint64_t wanted = settings->period ? MAX(NS_PER_S / settings->period, 1)
                                       : settings->frequency ?: usual;
    return MIN(wanted, HIGHEST_FREQUENCY);
}

static struct perf_event_attr describe_event(const struct record_settings *settings)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .size = PERF_ATTR_SIZE_VER7,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_freq = choose_frequency(settings),
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |
                       PERF_SAMPLE_PERIOD |
                       (settings->stacks == STACKS_NONE ? 0 : PERF_SAMPLE_CALLCHAIN),
        .read_format = PERF_FORMAT_ID,
        .freq = 1,
        .inherit = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .sample_id_all = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
    if (settings->stacks == STACKS_FRAME_POINTER) {
        attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
        attr.sample_regs_user = TRACEE_REGISTER_MASK;
        attr.sample_stack_user = LEAF_STACK_DUMP;
    } else if (settings->stacks == STACKS_DWARF) {
        enum { OTHER_FIELDS = 2048 };
        uint32_t branches =
            settings->branch_sample_type ? MAX_TRACED_BRANCHES * BRANCH_ENTRY_SIZE : 0;
        attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
        attr.exclude_callchain_user = 1;
        attr.sample_regs_user = TRACEE_REGISTER_MASK;
        attr.sample_stack_user =
            MIN(settings->stack_dump_size, RECORD_MAX_SIZE - OTHER_FIELDS - branches);
    }
    return attr;
}

static struct error *prepare_for_branches(struct ptrace_sampler *sampler)
{
    TRY(branch_follower_open(sampler->settings->branch_sample_type, &sampler->follower));
    sampler->attr.sample_type |= PERF_SAMPLE_BRANCH_STACK;
    sampler->attr.branch_sample_type = branch_follower_filter(sampler->follower);
    return NULL;
}

struct error *ptrace_sampler_open(const struct record_settings *settings, struct workload *workload,
                                  struct regions *regions, struct header *live,
                                  struct ptrace_sampler **result)
{
    TRY(thread_probe_check());
    OWNED(ptrace_sampler_free) struct ptrace_sampler *sampler = xmalloc(sizeof(*sampler));
    *sampler = (struct ptrace_sampler){.attr = describe_event(settings),
                                       .period = NS_PER_S / choose_frequency(settings),
                                       .settings = settings,
                                       .tracer = TRACER_PROCESS_INIT,
                                       .pipe = RECORD_PIPE_INIT};
    TRY(record_pipe_open(&sampler->pipe));
    if (settings->branch_sample_type)
        TRY(prepare_for_branches(sampler));
    /* A trace cannot make up for a tick that gave none, so there are some to spare. */
    uint64_t tick_interval = sampler->follower ? sampler->period * 7 / 8 : sampler->period;
    struct trace_observer observer = {.context = sampler,
                                      .fd = sampler->pipe.writer,
                                      .born = on_birth,
                                      .executed = on_exec,
                                      .paused = on_pause,
                                      .ended = on_end,
                                      .idle = on_idle,
                                      .finished = on_finish,
                                      .tick = on_tick};
    struct trace_plan plan = {.targets = &settings->targets,
                              .tick_interval = tick_interval,
                              .observers = {observer, regions_observer(regions)}};
    if (!targets_has_tasks(&settings->targets)) {
        plan.program = workload->pid;
        plan.name = workload->name;
    }
    TRY(tracer_process_start(&sampler->tracer, &plan));
    close_cleanup(&sampler->pipe.writer);
    header_add_id(live, header_add_event(live, &sampler->attr), EVENT_ID);
    note_tell(settings->notify, "sampling CPU time at %llu Hz by ptrace",
              sampler->attr.sample_freq);
    *result = TAKE(sampler);
    return NULL;
}

int ptrace_sampler_fd(const struct ptrace_sampler *sampler)
{
    return sampler->pipe.reader;
}

void ptrace_sampler_take(struct ptrace_sampler *sampler, byte_vector *records)
{
    record_pipe_take(&sampler->pipe, records);
}

void ptrace_sampler_stop(struct ptrace_sampler *sampler)
{
    tracer_process_ask_to_leave(&sampler->tracer);
    record_pipe_finish_reading(&sampler->pipe);
    tracer_process_finish(&sampler->tracer, sampler->settings->notify);
}

bool ptrace_sampler_has_let_go(const struct ptrace_sampler *sampler)
{
    return sampler->tracer.has_let_go;
}

void ptrace_sampler_free(struct ptrace_sampler *sampler)
{
    if (!sampler)
        return;
    record_pipe_cleanup(&sampler->pipe);
    tracer_process_cleanup(&sampler->tracer);
    branch_follower_free(sampler->follower);
    free(sampler);
}
