#include "process/sweep.h"

#include "os/clock.h"

#include <errno.h>
#include <signal.h>

#define SWEEP_INTERVAL NS_PER_S

static bool has_ended(int32_t tid)
{
    return tid > 0 && kill(tid, 0) != 0 && errno == ESRCH;
}

/* A thread goes at the second look: by then all of its records have been applied. */
static void sweep_threads(struct sweep *sweep, struct machine *machine, struct map *used_pids)
{
    struct map ended = {0};
    size_t kept = 0;
    map_cleanup(&machine->thread_numbers);
    machine->thread_numbers = (struct map){0};
    vector_each(slot, &machine->threads) {
        struct thread *thread = *slot;
        bool is_gone = has_ended(thread->tid);
        if (is_gone && map_get(&sweep->ended, (uint32_t)thread->tid)) {
            free(thread);
            continue;
        }
        if (is_gone)
            *map_slot(&ended, (uint32_t)thread->tid) = 1;
        machine->threads.items[kept++] = thread;
        *map_slot(&machine->thread_numbers, (uint32_t)thread->tid) = (uint32_t)kept;
        *map_slot(used_pids, (uint32_t)thread->process->pid) = 1;
    }
    machine->threads.count = kept;
    map_cleanup(&sweep->ended);
    sweep->ended = ended;
}

static void sweep_processes(struct machine *machine, const struct map *used_pids)
{
    size_t kept = 0;
    map_cleanup(&machine->process_numbers);
    machine->process_numbers = (struct map){0};
    vector_each(slot, &machine->processes) {
        struct process *process = *slot;
        if (!map_get(used_pids, (uint32_t)process->pid) && has_ended(process->pid)) {
            address_space_release(process->space);
            free(process);
            continue;
        }
        machine->processes.items[kept++] = process;
        *map_slot(&machine->process_numbers, (uint32_t)process->pid) = (uint32_t)kept;
    }
    machine->processes.count = kept;
}

/* Every thread starts with a name of its own, made from its tid. */
static void sweep_names(struct machine *machine)
{
    struct intern_table names = {0};
    vector_each(thread, &machine->threads)
        (*thread)->comm = intern_string(&names, intern_get(&machine->comms, (*thread)->comm));
    intern_cleanup(&machine->comms);
    machine->comms = names;
}

void sweep_machine(struct sweep *sweep, struct machine *machine, uint64_t time)
{
    if (time < sweep->looked_at + SWEEP_INTERVAL)
        return;
    OWNED(map) struct map used_pids = {0};
    sweep_threads(sweep, machine, &used_pids);
    sweep_processes(machine, &used_pids);
    sweep_names(machine);
    sweep->looked_at = clock_ns(CLOCK_MONOTONIC);
}

void sweep_cleanup(struct sweep *sweep)
{
    map_cleanup(&sweep->ended);
}
