/* The Gecko profile format, which the Firefox Profiler upgrades from any older version. */
#include "os/clock.h"
#include "view/export/exports.h"

enum { GECKO_VERSION = 24, MAX_WAITING_SAMPLES = 2000000 };

/* In the order of enum function_kind. */
static const char *const categories[][2] = {
    {"User", "yellow"},     {"Kernel", "orange"}, {"JIT", "green"},
    {"Unnamed", "magenta"}, {"Other", "grey"},    {"Off CPU", "blue"},
};

struct timed_stack {
    double time_ns;
    uint32_t stack;
};

/* Each thread has its own tables. The maps give an index + 1 for the outline's ids. */
struct thread_tables {
    const struct outline *outline;
    struct map stack_numbers, site_numbers;
    u32_vector stacks, sites, pending;
    VECTOR(struct timed_stack) samples;
};

DEFINE_ORDER(by_time, struct timed_stack, time_ns)

static void list_once(struct map *numbers, u32_vector *list, uint32_t id)
{
    uint32_t *number = map_slot(numbers, id);
    if (!*number) {
        vector_push(list, id);
        *number = (uint32_t)list->count;
    }
}

/* A stack is listed after its caller. */
static uint32_t stack_index(struct thread_tables *tables, uint32_t stack)
{
    const struct stack_tree *stacks = &tables->outline->stacks;
    for (uint32_t at = stack; at && !map_get(&tables->stack_numbers, at);
         at = tree_caller(stacks, at))
        vector_push(&tables->pending, at);
    while (tables->pending.count) {
        uint32_t at = tables->pending.items[--tables->pending.count];
        list_once(&tables->stack_numbers, &tables->stacks, at);
        list_once(&tables->site_numbers, &tables->sites, tree_key(stacks, at));
    }
    return map_get(&tables->stack_numbers, stack) - 1;
}

/* The format has no weights, so a wait becomes as many samples as fit into it. */
struct tick_rate {
    double slice_ns, interval_ns;
    bool counts_time;
};

static struct tick_rate tick_rate_of(const struct outline *outline, const struct caption *caption)
{
    struct weight running = outline->running[0];
    double total = 0; /* a damaged file's periods could overflow an integer */
    vector_each(sample, &outline->samples)
        total += (double)sample->weight.period;
    struct tick_rate rate = {(double)caption->time_slice_ns, NS_PER_MS,
                             running.samples < outline->sides[0].samples};
    if (outline->is_time && running.period)
        rate.interval_ns = (double)running.period / (double)running.samples;
    if (rate.counts_time)
        rate.interval_ns = MAX(rate.interval_ns, total / MAX_WAITING_SAMPLES);
    return rate;
}

static void add_samples(struct thread_tables *tables, const struct outline_sample *samples,
                        size_t count, struct tick_rate rate)
{
    double owed = 0.5;
    for (const struct outline_sample *sample = samples; sample < samples + count; sample++) {
        uint32_t stack = stack_index(tables, sample->stack);
        uint64_t copies = sample->weight.samples;
        if (rate.counts_time) {
            owed += (double)sample->weight.period / rate.interval_ns;
            copies = (uint64_t)owed;
            owed -= (double)copies;
        }
        double step = outline_is_off_cpu(tables->outline, sample->stack) ? rate.interval_ns : 0;
        for (uint64_t i = 0; i < copies; i++)
            vector_push(&tables->samples,
                        {MAX(sample->time_slice * rate.slice_ns - (double)i * step, 0), stack});
    }
    vector_sort(&tables->samples, by_time);
}

static void write_index(FILE *out, uint32_t number)
{
    if (number)
        fprintf(out, "%u", number - 1);
    else
        fputs("null", out);
}

static void write_frames(FILE *out, const struct thread_tables *tables)
{
    const struct outline *outline = tables->outline;
    fputs("\"frameTable\":{\"schema\":{\"location\":0,\"relevantForJS\":1,\"innerWindowID\":2,"
          "\"implementation\":3,\"optimizations\":4,\"line\":5,\"column\":6,\"category\":7,"
          "\"subcategory\":8},\"data\":[",
          out);
    for (size_t i = 0; i < tables->sites.count; i++) {
        const struct outline_site *site = outline_site(outline, tables->sites.items[i]);
        fprintf(out, "%s[%zu,false,0,null,null,", i ? "," : "", i);
        write_index(out, site->line ? site->line + 1 : 0);
        fprintf(out, ",null,%u,0]", outline_function(outline, site->function)->kind);
    }
    fputs("]},\n\"stringTable\":[", out);
    for (size_t i = 0; i < tables->sites.count; i++) {
        const struct outline_function *function =
            outline_function(outline, outline_site(outline, tables->sites.items[i])->function);
        const char *name = outline_text(outline, function->name);
        OWNED(free)
        char *location = xformat("%s (in %s)", name, outline_text(outline, function->object));
        fputs(i ? "," : "", out);
        json_print_text(out, function->object == NO_TEXT ? name : location);
    }
    fputc(']', out);
}

static void write_tables(FILE *out, const struct thread_tables *tables)
{
    fputs("\"samples\":{\"schema\":{\"stack\":0,\"time\":1,\"responsiveness\":2},\"data\":[", out);
    vector_each(sample, &tables->samples)
        fprintf(out, "%s[%u,%.3f,0]", sample == tables->samples.items ? "" : ",", sample->stack,
                sample->time_ns / NS_PER_MS);
    fputs("]},\n\"stackTable\":{\"schema\":{\"prefix\":0,\"frame\":1},\"data\":[", out);
    vector_each(id, &tables->stacks) {
        const struct stack_node *stack = &tables->outline->stacks.nodes.items[*id];
        fputs(id == tables->stacks.items ? "[" : ",[", out);
        write_index(out, map_get(&tables->stack_numbers, stack->caller));
        fprintf(out, ",%u]", map_get(&tables->site_numbers, stack->key) - 1);
    }
    fputs("]},\n", out);
    write_frames(out, tables);
}

static void write_thread(FILE *out, const struct outline *outline,
                         const struct outline_sample *samples, size_t count, struct tick_rate rate)
{
    const struct outline_thread *thread = &outline->threads.items[samples->thread];
    struct thread_tables tables = {.outline = outline};
    add_samples(&tables, samples, count, rate);
    fputs("\n{\"name\":", out);
    json_print_text(out, outline_text(outline, thread->name));
    fprintf(out,
            ",\"pid\":%d,\"tid\":%d,\"processType\":\"default\",\"registerTime\":0,"
            "\"unregisterTime\":null,\"markers\":{\"schema\":{\"name\":0,\"startTime\":1,"
            "\"endTime\":2,\"phase\":3,\"category\":4,\"data\":5},\"data\":[]},\n",
            thread->pid, thread->tid);
    write_tables(out, &tables);
    fputc('}', out);
    map_cleanup(&tables.stack_numbers);
    map_cleanup(&tables.site_numbers);
    vector_free(&tables.stacks);
    vector_free(&tables.sites);
    vector_free(&tables.pending);
    vector_free(&tables.samples);
}

void firefox_write(FILE *out, const struct outline *outline, const struct caption *caption)
{
    struct tick_rate rate = tick_rate_of(outline, caption);
    fprintf(out,
            "{\"meta\":{\"version\":%d,\"interval\":%.6f,\"startTime\":%" PRIu64
            ",\"shutdownTime\":null,\"processType\":0,\"stackwalk\":1,\"debug\":0,\"gcpoison\":0,"
            "\"asyncstack\":0,\"presymbolicated\":true,\"markerSchema\":[],\"product\":",
            GECKO_VERSION, rate.interval_ns / NS_PER_MS, caption->start_wall_ns / NS_PER_MS);
    json_print_text(out, caption->title);
    fputs(",\"categories\":[", out);
    for (size_t i = 0; i < ARRAY_SIZE(categories); i++)
        fprintf(out, "%s{\"name\":\"%s\",\"color\":\"%s\",\"subcategories\":[\"Other\"]}",
                i ? "," : "", categories[i][0], categories[i][1]);
    fputs("]},\"libs\":[],\"pausedRanges\":[],\"processes\":[],\"threads\":[", out);
    const struct outline_sample *samples = outline->samples.items;
    for (size_t first = 0, end = 0; first < outline->samples.count; first = end) {
        while (end < outline->samples.count && samples[end].thread == samples[first].thread)
            end++;
        fputs(first ? "," : "", out);
        write_thread(out, outline, &samples[first], end - first, rate);
    }
    fputs("]}\n", out);
}
