#include "cli/commands/verbs_kernel.h"

#include "base/notes.h"
#include "cli/options/duration.h"
#include "cli/options/kernel.h"
#include "klog/resolve/live_stack.h"
#include "klog/resolve/resolve.h"
#include "os/clock.h"
#include "rdma/kernel/kernel_stats.h"
#include "rdma/kernel/probes.h"

enum { DRAIN_EVERY_MS = 20 };
enum { OPTION_KERNEL = 768, OPTION_DURATION };

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct kernel_watch_options *options = state->input;
    const struct kernel_paths *places = &options->places;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->places;
        break;
    case OPTION_KERNEL:
        options->is_chosen = true;
        break;
    case OPTION_DURATION:
        options->duration_ns = usage_duration(state, "--duration", argument);
        break;
    case ARGP_KEY_END:
        if (!options->is_chosen &&
            (options->duration_ns || places->vmlinux || places->symfs || places->release ||
             places->modules.count || places->sources.count))
            usage_fail(state, "--duration and the options for debug data need --kernel");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp_option option_list[] = {
    {"kernel", OPTION_KERNEL, NULL, 0,
     "Watch the kernel's own users of RDMA instead, while the program runs or until Ctrl-C", 0},
    {"duration", OPTION_DURATION, "TIME", 0, "With --kernel, stop after this long, such as 10s", 0},
    {0}};

const struct argp kernel_watch_parser = {option_list, parse_option,
                                         .children = kernel_path_parsers};

#if WITH_BPF

struct kernel_session {
    FILE *text;
    struct verbs_probes *probes;
    struct kernel_stats *stats;
    struct resolver *resolver;
    struct live_symbols symbols;
    uint64_t losses;
};

static void add_frames(const struct klog_frame *frame, struct inline_chain chain,
                       verbs_stack *frames)
{
    if (!chain.count)
        vector_push(frames, (struct verbs_frame){
                                .function = frame->symbol ? xstrdup(frame->symbol)
                                                          : xformat("%#" PRIx64, frame->address),
                                .object = xstrdup_or_null(frame->module)});
    for (const struct source_frame *at = chain.frames; at && at < chain.frames + chain.count; at++)
        if (frames->count || !text_starts(at->function ?: "", "ib_post_"))
            vector_push(frames,
                        (struct verbs_frame){xstrdup(at->function ?: frame->symbol),
                                             xstrdup_or_null(at->file),
                                             xstrdup_or_null(frame->module), .line = at->line});
}

/* The probe's own frames come first. Then comes the driver's function, unless the kernel has
 * jumped from there to the probe, as newer ones do. */
static size_t first_frame_of_user(const struct kernel_session *watch,
                                  const struct klog_report *report)
{
    size_t first = 0;
    for (size_t i = 0; i < report->frames.count; i++) {
        const char *symbol = report->frames.items[i].symbol;
        if ((i == first && (!symbol || text_starts(symbol, "bpf_"))) ||
            (symbol && verbs_probes_is_post(watch->probes, symbol)))
            first = i + 1;
    }
    return first;
}

static void name_stack(void *context, int32_t stack, bool wants_lines, verbs_stack *frames)
{
    struct kernel_session *watch = context;
    uint64_t addresses[KERNEL_STACK_DEPTH];
    verbs_probes_stack(watch->probes, stack, addresses);
    OWNED(klog_report) struct klog_report report = {0};
    OWNED(resolved_report) struct resolved_report resolved = {0};
    live_stack_report(&watch->symbols, addresses, KERNEL_STACK_DEPTH, &report);
    if (wants_lines)
        resolver_resolve(watch->resolver, &report, &resolved);
    for (size_t i = first_frame_of_user(watch, &report); i < report.frames.count; i++)
        add_frames(&report.frames.items[i],
                   wants_lines ? resolved.frames.items[i].chain : (struct inline_chain){0}, frames);
}

static void announce(void *context, const struct verbs_finding *finding)
{
    const struct kernel_session *watch = context;
    finding_print(watch->text, finding);
    fflush(watch->text);
}

static void take_event(void *context, const struct kernel_event *event)
{
    kernel_stats_add(((struct kernel_session *)context)->stats, event);
}

static void watch_until_end(struct kernel_session *watch, struct workload *workload,
                            uint64_t duration)
{
    uint64_t end = duration ? clock_ns(CLOCK_MONOTONIC) + duration : UINT64_MAX;
    for (bool has_ended = false; !has_ended;) {
        has_ended = workload_await(workload, DRAIN_EVERY_MS * NS_PER_MS) ||
                    clock_ns(CLOCK_MONOTONIC) >= end;
        verbs_probes_drain(watch->probes);
        uint64_t losses = verbs_probes_losses(watch->probes);
        if (losses != watch->losses)
            kernel_stats_forget_pending(watch->stats);
        watch->losses = losses;
    }
}

static void note_gaps(const struct kernel_session *watch, struct verbs_summary *summary)
{
    if (watch->losses)
        note_add(&summary->unchecked,
                 "the probes missed %s posts or completions, so the counts are not exact",
                 text_of_count(watch->losses).text);
    if (!summary->traffic.count)
        note_add(&summary->unchecked, "no kernel user posted or completed anything. For a "
                                      "program's own queues, leave out --kernel");
    else if (!host_shows_kernel_addresses()) {
        OWNED(free) char *reason = host_why_addresses_are_hidden();
        say("users and stacks have no names: %s", reason);
    }
}

static void kernel_watch_cleanup(struct kernel_session *watch)
{
    verbs_probes_free(watch->probes);
    kernel_stats_free(watch->stats);
    resolver_free(watch->resolver);
    live_symbols_cleanup(&watch->symbols);
}

struct error *watch_kernel_verbs(const struct kernel_watch_options *options, char **command,
                                 const struct verbs_output *output, struct workload *workload,
                                 struct verbs_summary *summary)
{
    OWNED(kernel_watch) struct kernel_session watch = {.text = output->text};
    watch.stats = kernel_stats_new((struct kernel_stats_hooks){&watch, name_stack, announce},
                                   output->expected, summary);
    TRY(resolver_open(&options->places, &watch.resolver));
    TRY(workload_prepare(workload, command));
    TRY(verbs_probes_open(take_event, &watch, &summary->unchecked, &watch.probes));
    OWNED(free) char *drivers = text_join(verbs_probes_drivers(watch.probes), ", ");
    say("watching the kernel's users of %s%s", drivers,
        command || options->duration_ns ? "" : "; press Ctrl-C to stop");
    fflush(stderr);
    TRY(workload_start(workload));
    watch_until_end(&watch, workload, options->duration_ns);
    kernel_stats_finish(watch.stats);
    note_gaps(&watch, summary);
    workload_terminate(workload);
    return NULL;
}

#else

struct error *watch_kernel_verbs(const struct kernel_watch_options *options, char **command,
                                 const struct verbs_output *output, struct workload *workload,
                                 struct verbs_summary *summary)
{
    (void)options, (void)command, (void)output, (void)workload, (void)summary;
    return error_left_out("--kernel", "bpf");
}

#endif
