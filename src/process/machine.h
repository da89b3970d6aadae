/* The recorded machine's threads and mappings, as the records seen so far leave them. */
#pragma once

#include "process/address_space.h"
#include "symbolize/kernel_code.h"
#include "symbolize/naming.h"

#define LOST_MAPPINGS_EFFECT \
    "user code is [unknown] until /proc was read again; a larger -m, such as `-m 64M`, helps"

struct process {
    int32_t pid;
    struct address_space *space;
    uint64_t born;
    struct module *jit;
    /* Inside execve the registers still describe the old program, whose mappings are gone. */
    bool is_in_exec;
    bool awaits_start; /* execve goes on a little after its last mapping: no user sample yet */
};

struct thread {
    int32_t pid, tid;
    uint32_t comm; /* an id in the machine's `comms` */
    struct process *process;
};

/* Changing it is for one thread only; while nothing does, any thread may read it. */
struct machine {
    struct modules *modules;
    struct intern_table comms;
    struct address_space *kernel_space;
    /* While recording, names are not looked for: JIT offsets are addresses, and hidden stays
     * hidden. */
    bool is_recording;
    bool has_lost_mappings;
    bool tried_recovery;
    recovered_mappings recovered;

    struct map thread_numbers, process_numbers;
    VECTOR(struct thread *) threads;
    VECTOR(struct process *) processes;
};

/* Borrows the modules. */
struct machine *machine_new(struct modules *modules);
void machine_free(struct machine *machine);

/* Whether this type of record changes threads or mappings. */
bool machine_is_changed_by(uint32_t record_type);
/* Whether samples that came before the record must be located before it is applied. */
bool machine_would_change(const struct machine *machine, const struct record *record);
void machine_apply(struct machine *machine, const struct record *record, uint64_t time);
void machine_map(struct machine *machine, const struct mapping_record *record);
/* Makes one up if no record has told of it. Valid as long as the machine. */
struct thread *machine_thread(struct machine *machine, int32_t pid, int32_t tid);

/* The same for a sample's thread. One that has run user code is past any exec. */
static inline struct thread *machine_sampled_thread(struct machine *machine, int32_t pid,
                                                    int32_t tid, bool in_user_space)
{
    struct thread *thread = machine_thread(machine, pid, tid);
    if (in_user_space)
        thread->process->is_in_exec = thread->process->awaits_start = false;
    return thread;
}

struct location machine_locate_kernel(struct machine *machine, uint64_t address);

static inline struct location machine_locate_user(const struct machine *machine,
                                                  const struct process *process, uint64_t address,
                                                  uint64_t time)
{
    const struct mapping *mapping =
        process->is_in_exec ? NULL : address_space_find(process->space, address);
    if (!mapping)
        return (struct location){machine->modules->unknown, 0};
    /* After a fork the mapping is still the parent's, but the child may put other code there. */
    if (module_is_jit(mapping->module))
        return machine->is_recording ? (struct location){process->jit, address}
                                     : jit_location(process->jit, address, time);
    return (struct location){mapping->module, address + mapping->bias};
}
