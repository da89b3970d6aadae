#include "record/writer/run_header.h"

#include "os/clock.h"
#include "os/host.h"

#include <stdio.h>

static char *cpu_model(void)
{
    FILE *file = fopen("/proc/cpuinfo", "re");
    char line[256], model[256] = "";
    while (file && !*model && fgets(line, sizeof(line), file))
        sscanf(line, "model name : %255[^\n]", model);
    if (file)
        fclose(file);
    return *model ? xstrdup(model) : NULL;
}

static struct perf_event_attr stored_attr(const struct event *live, bool keeps_stack_dumps)
{
    struct perf_event_attr attr = live->attr;
    attr.read_format = PERF_FORMAT_ID;
    attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = live->index == 0;
    attr.mmap_data = attr.mmap && keeps_stack_dumps;
    if (!keeps_stack_dumps) {
        attr.sample_type &= ~(uint64_t)(PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER);
        attr.sample_regs_user = attr.sample_stack_user = attr.exclude_callchain_user = 0;
    }
    return attr;
}

void describe_events(struct header *header, const struct header *live,
                     const struct record_settings *settings)
{
    vector_each(slot, &live->events) {
        const struct event *from = *slot;
        /* The two kinds of wait take the places and the ids of the events that are not written. */
        enum thread_state waits = from->role == EVENT_SWITCH ? STATE_BLOCKED
                                  : from->role == EVENT_PEEK ? STATE_PREEMPTED
                                                             : STATE_RUNNING;
        struct perf_event_attr attr = waits
                                          ? wait_event_attr(live->events.items[0]->excludes_kernel)
                                          : stored_attr(from, settings->keeps_stack_dumps);
        struct event *event = header_add_event(header, &attr);
        event_rename(event, xstrdup(waits ? wait_event_name(waits) : from->name));
        vector_each(id, &from->ids)
            header_add_id(header, event, *id);
    }
    vector_append(&header->tracing_data, live->tracing_data.items, live->tracing_data.count);
}

void describe_run(struct header *header, const struct record_settings *settings)
{
    struct utsname names = host_names();
    header->hostname = xstrdup(names.nodename);
    header->kernel_release = xstrdup(names.release);
    header->arch = xstrdup(names.machine);
    header->tool_version = xstrdup("sonde " SONDE_VERSION);
    header->cpu_model = cpu_model();
    header->cpus_online = (uint32_t)sysconf(_SC_NPROCESSORS_ONLN);
    header->cpus_available = (uint32_t)sysconf(_SC_NPROCESSORS_CONF);
    for (char **word = settings->own_arguments; word && *word; word++)
        vector_push(&header->command_line, xstrdup(*word));
    header->reference_wall_time = clock_ns(CLOCK_REALTIME);
    header->reference_clock_time = clock_ns(CLOCK_MONOTONIC);
    header->compression_level = settings->compression_level;
    header->facts.is_by_sonde = header->facts.tells_losses_apart = true;
    if (settings->stacks == STACKS_DWARF)
        header->facts.stack_dump_size = settings->stack_dump_size;
}
