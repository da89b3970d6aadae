#include "capture/process_counters.h"

#include "base/file.h"

enum { MOST_PIDS_TO_GUESS = 64 };

struct switched_process {
    int pid;
    bool is_on;
    bool has_new_child; /* which has inherited the sets */
    counter_sets sets;  /* on each thread that it had when they were opened */
    readings last;
};

void corrections_book(struct corrections *corrections, readings *last, readings *now, bool is_on,
                      bool surroundings_are_on)
{
    if (is_on != surroundings_are_on)
        readings_add_change(is_on ? &corrections->added : &corrections->removed, last, now);
    last->count = 0;
    vector_append(last, now->items, now->count);
}

static void settle(struct process_counters *counters, struct switched_process *process)
{
    OWNED(vector) readings now = {0};
    vector_each(set, &process->sets)
        counter_set_read(set, &now);
    corrections_book(counters->corrections, &process->last, &now, process->is_on,
                     !counters->all_are_off);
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

/* Fresh counters, unlike the old ones, are not shared with the children that it has by now. */
static struct error *renew(struct process_counters *counters, struct switched_process *process)
{
    struct opening opening = {.events = counters->events};
    uint32_t pid = (uint32_t)process->pid;
    OWNED(strings) string_vector notes = {0};
    struct error *error =
        targets_attach(&(struct targets){.pids = {&pid, 1, 1}}, 0,
                       &(struct attacher){open_on_thread, close_opened, &opening}, &notes);
    settle(counters, process);
    vector_each(set, &opening.sets)
        counter_set_switch(set, true);
    counter_sets_cleanup(&process->sets);
    process->sets = opening.sets;
    process->last.count = 0;
    process->has_new_child = false;
    return error;
}

static struct switched_process *find(const struct process_counters *counters, int pid)
{
    vector_each(process, &counters->processes)
        if (process->pid == pid)
            return process;
    return NULL;
}

static void forget(struct process_counters *counters, struct switched_process *process)
{
    settle(counters, process);
    counter_sets_cleanup(&process->sets);
    vector_free(&process->last);
    *process = counters->processes.items[--counters->processes.count];
}

/* The last field of /proc/loadavg. */
static long newest_pid(void)
{
    OWNED(free) char *load = file_first_line("/proc/loadavg");
    return load && strrchr(load, ' ') ? strtol(strrchr(load, ' '), NULL, 10) : 0;
}

/* In the order of their making. The numbers wrap around. */
static void list_pids_since(long old, long newest, u32_vector *pids)
{
    if (newest > old && newest - old <= MOST_PIDS_TO_GUESS) {
        for (long pid = old + 1; pid <= newest; pid++)
            vector_push(pids, (uint32_t)pid);
        return;
    }
    OWNED(strings) string_vector names = {0};
    directory_list("/proc", &names);
    vector_each(name, &names) {
        long pid = strtol(*name, NULL, 10);
        if (pid && (newest > old ? pid > old && pid <= newest : pid > old || pid <= newest))
            vector_push(pids, (uint32_t)pid);
    }
}

static void consider_child(struct process_counters *counters, int pid)
{
    struct switched_process *parent = find(counters, process_parent(pid));
    if (!parent || thread_process(pid) != pid || find(counters, pid))
        return;
    parent->has_new_child = true;
    if (parent->is_on == counters->all_are_off)
        vector_push(&counters->processes, {pid, parent->is_on, .has_new_child = true});
}

struct error *process_counters_find_children(struct process_counters *counters)
{
    long old = counters->newest_pid;
    counters->newest_pid = newest_pid();
    if (!counters->processes.count || counters->newest_pid == old)
        return NULL;
    OWNED(vector) u32_vector pids = {0};
    list_pids_since(old, counters->newest_pid, &pids);
    /* A grandchild that is listed before its parent waits for the next round. */
    for (size_t known = 0; known < counters->processes.count;) {
        known = counters->processes.count;
        vector_each(pid, &pids)
            consider_child(counters, (int)*pid);
    }
    for (size_t i = counters->processes.count; i--;) {
        struct switched_process *process = &counters->processes.items[i];
        if (!thread_process(process->pid))
            forget(counters, process);
        else if (process->has_new_child)
            TRY(renew(counters, process));
    }
    return NULL;
}

bool process_counters_is_on(const struct process_counters *counters, int pid)
{
    const struct switched_process *process = find(counters, pid);
    return process ? process->is_on : !counters->all_are_off;
}

struct error *process_counters_switch(struct process_counters *counters, int pid, bool is_on)
{
    struct switched_process *process = find(counters, pid);
    if (process_counters_is_on(counters, pid) == is_on)
        return NULL;
    if (process) {
        settle(counters, process);
        process->is_on = is_on;
        return NULL;
    }
    vector_push(&counters->processes, {.pid = pid, .is_on = is_on});
    return renew(counters, vector_last(&counters->processes));
}

void process_counters_settle(struct process_counters *counters)
{
    vector_each(process, &counters->processes)
        settle(counters, process);
}

void process_counters_cleanup(struct process_counters *counters)
{
    while (counters->processes.count)
        forget(counters, vector_last(&counters->processes));
    vector_free(&counters->processes);
}
