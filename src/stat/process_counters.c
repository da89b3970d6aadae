#include "stat/process_counters.h"

#include "record/tasks/running.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>

enum { MAX_PIDS_TO_GUESS = 64 };

/* Counters on one process and on all that it starts from then on. */
struct layer {
    struct layer *outer; /* which counts the same tasks and more; NULL for the main counters */
    int owner;
    bool is_on;
    size_t processes, inner_layers; /* that lie directly in it */
    counter_sets sets;
    readings last;
};

struct switched_process {
    int pid;
    struct layer *layer;
};

void corrections_book(struct corrections *corrections, readings *last, readings *now, bool is_on,
                      bool surroundings_are_on)
{
    if (is_on != surroundings_are_on)
        readings_add_change(is_on ? &corrections->added : &corrections->removed, last, now);
    last->count = 0;
    vector_append(last, now->items, now->count);
}

static bool layer_is_on(const struct process_counters *counters, const struct layer *layer)
{
    return layer ? layer->is_on : !counters->all_are_off;
}

static void settle(struct process_counters *counters, struct layer *layer)
{
    OWNED(vector) readings now = {0};
    vector_each(set, &layer->sets)
        counter_set_read(set, &now);
    corrections_book(counters->corrections, &layer->last, &now, layer->is_on,
                     layer_is_on(counters, layer->outer));
}

static void layer_free(struct layer *layer)
{
    counter_sets_cleanup(&layer->sets);
    vector_free(&layer->last);
    free(layer);
}

/* Once its last process has left, a layer's inner ones move to its outer one. */
static void leave_layer(struct process_counters *counters, struct layer *layer)
{
    if (!layer || --layer->processes)
        return;
    settle(counters, layer);
    size_t kept = 0;
    vector_each(other, &counters->layers) {
        if ((*other)->outer == layer) {
            settle(counters, *other);
            (*other)->outer = layer->outer;
        }
        if (*other != layer)
            counters->layers.items[kept++] = *other;
    }
    counters->layers.count = kept;
    if (layer->outer)
        layer->outer->inner_layers += layer->inner_layers - 1;
    layer_free(layer);
}

struct opening {
    counted_events *events;
    counter_sets sets;
};

static struct error *open_on_thread(void *context, const struct target *thread)
{
    struct opening *opening = context;
    return counter_set_open(vector_at(&opening->sets, opening->sets.count), opening->events, thread,
                            -1, START_WHEN_SWITCHED);
}

static void close_opened(void *context)
{
    counter_sets_cleanup(&((struct opening *)context)->sets);
}

static struct error *add_layer(struct process_counters *counters, struct switched_process *process,
                               bool is_on)
{
    struct opening opening = {.events = counters->events};
    uint32_t pid = (uint32_t)process->pid;
    OWNED(strings) string_vector notes = {0};
    struct error *error = targets_attach(
        &(struct targets){.pids = {&pid, 1, 1}}, 0,
        &(struct attacher){open_on_thread, close_opened, .context = &opening}, &notes);
    vector_each(set, &opening.sets)
        counter_set_switch(set, true);
    struct layer layer = {process->layer, process->pid, is_on, .processes = 1,
                          .sets = opening.sets};
    process->layer = vector_push(&counters->layers, xmemdup(&layer, sizeof(layer)));
    if (layer.outer)
        layer.outer->inner_layers++;
    leave_layer(counters, layer.outer);
    return error;
}

static struct switched_process *find(const struct process_counters *counters, int pid)
{
    vector_each(process, &counters->processes)
        if (process->pid == pid)
            return process;
    return NULL;
}

/* Kernels without ns_last_pid have it as the last field of loadavg, which containers may fake. */
static long newest_pid(void)
{
    static int fd = -1; /* stays open: every switch asks */
    char load[128] = "";
    fd = fd < 0 ? open("/proc/sys/kernel/ns_last_pid", O_RDONLY | O_CLOEXEC) : fd;
    fd = fd < 0 ? open("/proc/loadavg", O_RDONLY | O_CLOEXEC) : fd;
    return pread(fd, load, sizeof(load) - 1, 0) > 0 ? strtol(strrchr(load, ' ') ?: load, NULL, 10)
                                                    : 0;
}

/* Mostly in the order of their making. The numbers wrap around. */
static void list_pids_since(long old, long newest, u32_vector *pids)
{
    if (newest > old && newest - old <= MAX_PIDS_TO_GUESS) {
        for (long pid = old + 1; pid <= newest; pid++)
            vector_push(pids, (uint32_t)pid);
        return;
    }
    OWNED(vector) u32_vector all = {0};
    running_processes(&all);
    vector_each(pid, &all)
        if (newest > old ? *pid > old && *pid <= newest : *pid > old || *pid <= newest)
            vector_push(pids, *pid);
}

static void consider_child(struct process_counters *counters, int pid)
{
    const struct switched_process *parent =
        find(counters, (int)task_status_number(pid, "PPid", 10));
    if (!parent || find(counters, pid) || thread_process(pid) != pid)
        return;
    parent->layer->processes++;
    vector_push(&counters->processes, {pid, parent->layer});
}

static void forget_ended(struct process_counters *counters)
{
    size_t kept = 0;
    vector_each(process, &counters->processes)
        if (kill(process->pid, 0) != 0 && errno == ESRCH)
            leave_layer(counters, process->layer);
        else
            counters->processes.items[kept++] = *process;
    counters->processes.count = kept;
}

void process_counters_find_children(struct process_counters *counters)
{
    long old = counters->newest_pid;
    counters->newest_pid = newest_pid();
    if (!counters->processes.count || counters->newest_pid == old)
        return;
    OWNED(vector) u32_vector pids = {0};
    list_pids_since(old, counters->newest_pid, &pids);
    /* A grandchild that is listed before its parent waits for the next round. */
    for (size_t known = 0; known < counters->processes.count;) {
        known = counters->processes.count;
        vector_each(pid, &pids)
            consider_child(counters, (int)*pid);
    }
    forget_ended(counters);
}

bool process_counters_is_on(const struct process_counters *counters, int pid)
{
    const struct switched_process *process = find(counters, pid);
    return layer_is_on(counters, process ? process->layer : NULL);
}

struct error *process_counters_switch(struct process_counters *counters, int pid, bool is_on)
{
    if (process_counters_is_on(counters, pid) == is_on)
        return NULL;
    if (!counters->processes.count)
        TRY(running_check_proc());
    if (!find(counters, pid))
        vector_push(&counters->processes, {.pid = pid});
    struct switched_process *process = find(counters, pid);
    struct layer *layer = process->layer;
    if (!layer || layer->owner != pid || layer->processes > 1 || layer->inner_layers)
        return add_layer(counters, process, is_on);
    settle(counters, layer);
    layer->is_on = is_on;
    return NULL;
}

void process_counters_settle(struct process_counters *counters)
{
    vector_each(layer, &counters->layers)
        settle(counters, *layer);
}

void process_counters_cleanup(struct process_counters *counters)
{
    process_counters_settle(counters);
    vector_each(layer, &counters->layers)
        layer_free(*layer);
    vector_free(&counters->layers);
    vector_free(&counters->processes);
}
