#include "capture/sampler.h"

#include "base/file.h"
#include "capture/event_open.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <time.h>

#if defined(__x86_64__)
#define UNWINDING_REGISTERS 0xff0fff /* all but the segment registers that the kernel refuses */
#elif defined(__aarch64__)
#define UNWINDING_REGISTERS 0x1ffffffff
#else
#error "Sonde records on x86-64 and arm64"
#endif

enum {
    SIDE_RING_BYTES = 256 << 10,
    PLAIN_RING_BYTES = 512 << 10,
    DUMP_RING_BYTES = 16 << 20,
    ALL_RINGS_BYTES = 256 << 20,
    WAKE_AT_BYTES = 1 << 20,
};

static struct perf_event_attr base_attr(const struct record_settings *settings)
{
    return (struct perf_event_attr){
        .size = PERF_ATTR_SIZE_VER7,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |
                       PERF_SAMPLE_PERIOD |
                       (settings->events.count > 1 ? PERF_SAMPLE_IDENTIFIER : 0),
        .read_format = PERF_FORMAT_ID | PERF_FORMAT_LOST,
        .disabled = 1,
        .enable_on_exec = 1,
        .inherit = 1,
        .sample_id_all = 1,
        .exclude_guest = 1,
        .watermark = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
}

static void set_rate(struct perf_event_attr *attr, const struct record_settings *settings)
{
    attr->freq = !settings->period;
    attr->sample_period = settings->period ?: settings->frequency ?: DEFAULT_FREQUENCY;
    /* With this field, a software event samples every occurrence whatever its period. */
    if (!attr->freq)
        attr->sample_type &= ~(uint64_t)PERF_SAMPLE_PERIOD;
    uint64_t most = (uint64_t)file_number("/proc/sys/kernel/perf_event_max_sample_rate", INT32_MAX);
    if (!attr->freq || attr->sample_freq <= most)
        return;
    if (settings->frequency != UINT64_MAX)
        settings_notify(settings,
                        "kernel.perf_event_max_sample_rate allows only %" PRIu64
                        " Hz; run `sudo sysctl kernel.perf_event_max_sample_rate=%llu` for more",
                        most, attr->sample_freq);
    attr->sample_freq = most;
}

static void set_stacks(struct perf_event_attr *attr, const struct record_settings *settings)
{
    attr->sample_type |= settings->stacks == STACKS_NONE ? 0 : PERF_SAMPLE_CALLCHAIN;
    if (settings->stacks != STACKS_DWARF)
        return;
    attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    attr->exclude_callchain_user = 1;
    attr->sample_regs_user = UNWINDING_REGISTERS;
    attr->sample_stack_user = settings->stack_dump_size;
}

/* Tries the event once, without the kernel if this user may not have it. Returns errno or 0. */
static int probe(struct perf_event_attr *attr, int pid, uint32_t cpu)
{
    OWNED(close) int fd = event_open(attr, pid, (int)cpu, -1);
    if (fd < 0 && event_is_forbidden(errno) && !attr->exclude_kernel && !attr->exclude_user) {
        attr->exclude_kernel = attr->exclude_hv = 1;
        fd = event_open(attr, pid, (int)cpu, -1);
    }
    return fd < 0 ? errno : 0;
}

/* With a NULL name, the default event. */
static struct error *choose_event(struct sampler *sampler, const struct record_settings *settings,
                                  const char *name, int pid)
{
    struct perf_event_attr attr = base_attr(settings);
    set_rate(&attr, settings);
    set_stacks(&attr, settings);
    TRY(attr_parse(name ?: "cycles", &attr));
    bool wants_kernel = !attr.exclude_kernel;
    int failure = probe(&attr, pid, sampler->cpus.items[0]);
    bool lacks_pmu = !name && event_is_absent(failure);
    if (lacks_pmu) {
        TRY(attr_parse("cpu-clock", &attr));
        failure = probe(&attr, pid, sampler->cpus.items[0]);
    }
    if (failure)
        return event_refusal(name ?: "sampling", &attr, failure);
    const struct event *event = header_add_event(&sampler->live, &attr);
    OWNED(free)
    char *rate = xformat(attr.freq ? "at %llu Hz" : "with a period of %llu", attr.sample_period);
    settings_notify(settings, "sampling %s %s%s", event->name, rate,
                    lacks_pmu ? " (this machine has no PMU for cycles)" : "");
    if (wants_kernel && attr.exclude_kernel && event->index == 0)
        settings_notify(
            settings,
            "kernel samples and names will be missing, since kernel.perf_event_paranoid is %ld; "
            "run `sudo sysctl kernel.perf_event_paranoid=1` to include them",
            paranoid_level());
    sampler->samples_kernel |= !attr.exclude_kernel;
    return NULL;
}

static struct error *open_one(struct sampler *sampler, struct event *event,
                              struct perf_event_attr *attr, int pid, uint32_t cpu)
{
    int fd = event_open(attr, pid, (int)cpu, -1);
    if (fd < 0)
        return event_refusal(event->name, attr, errno);
    vector_push(&sampler->fds, fd);
    uint64_t id;
    if (ioctl(fd, PERF_EVENT_IOC_ID, &id) != 0)
        return error_errno("cannot identify %s", event->name);
    header_add_id(&sampler->live, event, id);
    return NULL;
}

static void close_events(struct sampler *sampler)
{
    vector_each(ring, &sampler->sample_rings)
        ring_unmap(ring);
    vector_each(ring, &sampler->side_rings)
        ring_unmap(ring);
    vector_each(fd, &sampler->fds)
        close(*fd);
    vector_each(event, &sampler->live.events)
        (*event)->ids.count = 0;
    sampler->sample_rings.count = sampler->side_rings.count = sampler->fds.count = 0;
}

struct ring_sizes {
    uint64_t samples, side;
};

/* Sets *fits to false, without an error, if the rings need more locked memory than there is. */
static struct error *open_on_cpu(struct sampler *sampler, int pid, uint32_t cpu,
                                 struct ring_sizes sizes, bool *fits)
{
    struct event *first = sampler->live.events.items[0];
    struct perf_event_attr side = {
        .type = PERF_TYPE_SOFTWARE,
        .size = PERF_ATTR_SIZE_VER7,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_period = 1,
        .sample_type = first->attr.sample_type & (PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                                                  PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER),
        .disabled = 1,
        .enable_on_exec = 1,
        .inherit = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .sample_id_all = 1,
        .mmap = 1,
        .mmap2 = 1,
        .build_id = 1,
        .comm = 1,
        .comm_exec = 1,
        .task = 1,
        .ksymbol = sampler->samples_kernel,
        .watermark = 1,
        .wakeup_watermark = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
    TRY(open_one(sampler, first, &side, pid, cpu));
    *fits = ring_map(vector_at(&sampler->side_rings, sampler->side_rings.count),
                     *vector_last(&sampler->fds), sizes.side);
    vector_each(event, &sampler->live.events) {
        if (!*fits)
            break;
        (*event)->attr.wakeup_watermark = (uint32_t)MIN(sizes.samples / 8, WAKE_AT_BYTES);
        TRY(open_one(sampler, *event, &(*event)->attr, pid, cpu));
        int fd = *vector_last(&sampler->fds);
        if (*event == first)
            *fits = ring_map(vector_at(&sampler->sample_rings, sampler->sample_rings.count), fd,
                             sizes.samples);
        else if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, vector_last(&sampler->sample_rings)->fd) != 0)
            return error_errno("cannot share a ring with %s", (*event)->name);
    }
    return *fits || errno == EPERM || errno == ENOMEM ? NULL
                                                      : error_errno("cannot map a ring buffer");
}

static uint64_t power_of_two_at_least(uint64_t size)
{
    return size <= 1 ? 1 : UINT64_C(1) << (64 - __builtin_clzll(size - 1));
}

static struct error *open_with_rings(struct sampler *sampler,
                                     const struct record_settings *settings, int pid)
{
    uint64_t page = (uint64_t)getpagesize(), cpus = sampler->cpus.count;
    uint64_t dump = settings->stacks == STACKS_DWARF ? settings->stack_dump_size : 0;
    uint64_t least = power_of_two_at_least(dump + MAX(page, 2048)); /* room for one sample */
    uint64_t allowed = MIN(ring_memory_allowed(cpus), ALL_RINGS_BYTES + cpus * (2 << 20));
    if (settings->ring_size && power_of_two_at_least(MAX(settings->ring_size, page)) < least)
        settings_notify(settings, "-m is too small for one sample; using %" PRIu64 " pages",
                        least / page);
    struct ring_sizes sizes = {MAX(power_of_two_at_least(settings->ring_size
                                                             ?: dump ? DUMP_RING_BYTES
                                                                     : PLAIN_RING_BYTES),
                                   least),
                               SIDE_RING_BYTES};
    for (;;) {
        bool fits =
            settings->ring_size || (sizes.samples + sizes.side + 2 * page) * cpus <= allowed;
        for (size_t i = 0; fits && i < cpus; i++)
            TRY(open_on_cpu(sampler, pid, sampler->cpus.items[i], sizes, &fits));
        if (fits)
            return NULL;
        close_events(sampler);
        bool can_shrink_samples = !settings->ring_size && sizes.samples > least;
        if (sizes.side > page && (sizes.side * 4 > sizes.samples || !can_shrink_samples))
            sizes.side /= 2;
        else if (can_shrink_samples)
            sizes.samples /= 2;
        else
            return error_new(ERROR_SYSTEM,
                             "not enough locked memory for rings of %" PRIu64 " kB on %" PRIu64
                             " CPUs; %srun `sudo sysctl kernel.perf_event_mlock_kb=%" PRIu64
                             "`, or raise `ulimit -l`",
                             sizes.samples >> 10, cpus, settings->ring_size ? "lower -m, " : "",
                             (sizes.samples + SIDE_RING_BYTES + 2 * page) >> 10);
    }
}

struct error *sampler_open(struct sampler *sampler, const struct record_settings *settings, int pid)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    online_cpus(&sampler->cpus);
    if (!settings->events.count)
        TRY(choose_event(sampler, settings, NULL, pid));
    vector_each(name, &settings->events)
        TRY(choose_event(sampler, settings, *name, pid));
    return open_with_rings(sampler, settings, pid);
}

void sampler_stop(const struct sampler *sampler)
{
    vector_each(fd, &sampler->fds)
        ioctl(*fd, PERF_EVENT_IOC_DISABLE, 0);
}

uint64_t sampler_lost(const struct sampler *sampler)
{
    uint64_t lost = 0, value_id_lost[3];
    vector_each(fd, &sampler->fds)
        if (read(*fd, value_id_lost, sizeof(value_id_lost)) == sizeof(value_id_lost))
            lost += value_id_lost[2];
    return lost;
}

void sampler_cleanup(struct sampler *sampler)
{
    close_events(sampler);
    vector_free(&sampler->sample_rings);
    vector_free(&sampler->side_rings);
    vector_free(&sampler->fds);
    vector_free(&sampler->cpus);
    header_cleanup(&sampler->live);
}
