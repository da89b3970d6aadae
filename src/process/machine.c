#include "process/machine.h"

struct machine *machine_new(struct modules *modules)
{
    struct machine *machine = xcalloc(1, sizeof(*machine));
    machine->modules = modules;
    return machine;
}

void machine_free(struct machine *machine)
{
    if (!machine)
        return;
    vector_each(thread, &machine->threads)
        free(*thread);
    vector_each(process, &machine->processes) {
        address_space_release((*process)->space);
        free(*process);
    }
    vector_free(&machine->threads);
    vector_free(&machine->processes);
    vector_free(&machine->recovered);
    map_cleanup(&machine->thread_numbers);
    map_cleanup(&machine->process_numbers);
    address_space_release(machine->kernel_space);
    intern_cleanup(&machine->comms);
    free(machine);
}

static struct process *process_of(struct machine *machine, int32_t pid)
{
    uint32_t *number = map_slot(&machine->process_numbers, (uint32_t)pid);
    if (!*number) {
        vector_push(&machine->processes,
                    xmemdup(&(struct process){.pid = pid}, sizeof(struct process)));
        *number = (uint32_t)machine->processes.count;
    }
    return machine->processes.items[*number - 1];
}

static void reset_thread(struct machine *machine, struct thread *thread, int32_t pid, int32_t tid)
{
    OWNED(free) char *comm = tid ? xformat(":%d", tid) : xstrdup("swapper");
    *thread =
        (struct thread){pid, tid, intern_string(&machine->comms, comm), process_of(machine, pid)};
}

struct thread *machine_thread(struct machine *machine, int32_t pid, int32_t tid)
{
    uint32_t *number = map_slot(&machine->thread_numbers, (uint32_t)tid);
    if (!*number) {
        reset_thread(machine, vector_push(&machine->threads, xmalloc(sizeof(struct thread))), pid,
                     tid);
        *number = (uint32_t)machine->threads.count;
    }
    struct thread *thread = machine->threads.items[*number - 1];
    if (thread->pid != pid && pid != -1)
        reset_thread(machine, thread, pid, tid); /* the tid was reused, and that record lost */
    /* At the very end of its exit, a thread has given up its id, but its process has not. */
    uint32_t leader = tid == -1 && pid > 0 ? map_get(&machine->thread_numbers, (uint32_t)pid) : 0;
    if (leader)
        thread->comm = machine->threads.items[leader - 1]->comm;
    return thread;
}

static void restart_process(struct process *process, struct address_space *space, uint64_t time)
{
    address_space_release(process->space);
    *process = (struct process){.pid = process->pid, .space = space, .born = time};
}

static struct module *jit_of(struct machine *machine, struct process *process)
{
    return process->jit =
               process->jit ?: modules_add_jit(machine->modules, process->pid, process->born);
}

static void apply_fork(struct machine *machine, const struct task_record *task, uint64_t time)
{
    struct thread parent = *machine_thread(machine, task->parent_pid, task->parent_tid);
    struct thread *child = machine_thread(machine, task->pid, task->tid);
    reset_thread(machine, child, task->pid, task->tid);
    if (*(const char *)intern_get(&machine->comms, parent.comm) != ':')
        child->comm = parent.comm;
    if (task->pid == task->parent_pid || task->pid != task->tid)
        return;
    restart_process(child->process,
                    task->is_synthetic ? NULL : address_space_share(parent.process->space),
                    task->is_synthetic ? 0 : time);
    if (!task->is_synthetic && parent.process->jit)
        jit_of(machine, child->process)->jit->parent = parent.process->jit;
}

static void apply_exit(struct machine *machine, const struct task_record *task)
{
    uint32_t number = map_get(&machine->process_numbers, (uint32_t)task->pid);
    const struct module *jit = number ? machine->processes.items[number - 1]->jit : NULL;
    if (jit && task->pid == task->tid)
        *map_slot(&machine->modules->jit_instances, jit_exit_key(task->pid)) = jit->jit->instance;
}

static void apply_comm(struct machine *machine, const struct comm_record *comm, uint64_t time)
{
    struct thread *thread = machine_thread(machine, comm->pid, comm->tid);
    thread->comm = intern_string(&machine->comms, comm->name);
    if (comm->is_exec) {
        restart_process(thread->process, NULL, time);
        thread->process->is_in_exec = thread->process->awaits_start = true;
    }
}

static uint64_t end_of(uint64_t start, uint64_t length)
{
    return start + length < start ? UINT64_MAX : start + length;
}

static void widen(struct jit_origin *jit, const struct mapping *mapping)
{
    jit->start = jit->end ? MIN(jit->start, mapping->start) : mapping->start;
    jit->end = MAX(jit->end, mapping->end);
}

void machine_map(struct machine *machine, const struct mapping_record *record)
{
    struct mapping mapping = {.start = record->start, .end = end_of(record->start, record->length)};
    if (record->in_kernel) {
        mapping.module = modules_for_mapping(machine->modules, record);
        mapping.bias = module_is_vmlinux(mapping.module) ? -mapping.module->start : -record->start;
        /* A hidden kernel is what remains when nothing else matches, and may yet be recovered. */
        if (!module_is_vmlinux(mapping.module) || mapping.module->start)
            address_space_map(&machine->kernel_space, mapping);
        return;
    }
    struct process *process = machine_thread(machine, record->pid, record->tid)->process;
    if (mapping_is_loss(record)) {
        machine->has_lost_mappings = true;
    } else if (is_jit_dump(record->path)) {
        jit_of(machine, process)->jit->dump_path =
            arena_string(&machine->modules->text, record->path);
    } else if (record->is_code) {
        mapping.module = modules_for_mapping(machine->modules, record) ?: jit_of(machine, process);
        mapping.bias =
            module_is_jit(mapping.module)
                ? 0
                : (module_is_file(mapping.module) ? record->file_offset : 0) - record->start;
    }
    if (module_is_jit(mapping.module))
        widen(mapping.module->jit, &mapping);
    address_space_map(&process->space, mapping);
    /* The vDSO is the last thing that execve maps. */
    process->is_in_exec &= !text_starts(record->path, "[vdso");
}

static void apply_ksymbol(struct machine *machine, const struct ksymbol_record *symbol)
{
    struct module *module =
        symbol->is_removal ? NULL : modules_for_kernel_symbol(machine->modules, symbol);
    address_space_map(&machine->kernel_space,
                      (struct mapping){symbol->start, end_of(symbol->start, symbol->length),
                                       -symbol->start, module});
}

bool machine_is_changed_by(uint32_t type)
{
    return type == PERF_RECORD_MMAP || type == PERF_RECORD_MMAP2 || type == PERF_RECORD_COMM ||
           type == PERF_RECORD_FORK || type == PERF_RECORD_KSYMBOL;
}

/* With stack dumps perf also records each growth of a heap, and those mostly replace no code. */
bool machine_would_change(const struct machine *machine, const struct record *record)
{
    struct mapping_record mapping;
    if (!mapping_decode(record, &mapping))
        return machine_is_changed_by(record->type);
    uint32_t number = map_get(&machine->thread_numbers, (uint32_t)mapping.tid);
    const struct thread *thread = number ? machine->threads.items[number - 1] : NULL;
    return mapping.is_code || mapping.in_kernel || !thread || thread->pid != mapping.pid ||
           mapping.tid == -1 || thread->process->is_in_exec || mapping_is_loss(&mapping) ||
           is_jit_dump(mapping.path) ||
           address_space_overlaps(thread->process->space, mapping.start,
                                  end_of(mapping.start, mapping.length));
}

void machine_apply(struct machine *machine, const struct record *record, uint64_t time)
{
    unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    struct mapping_record mapping;
    struct comm_record comm;
    struct task_record task;
    struct ksymbol_record symbol;
    if (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER)
        return;
    machine->modules->time = time;
    machine->modules->first_time = machine->modules->first_time ?: time;
    if (mapping_decode(record, &mapping))
        machine_map(machine, &mapping);
    else if (comm_decode(record, &comm))
        apply_comm(machine, &comm, time);
    else if (record->type == PERF_RECORD_FORK && task_decode(record, &task))
        apply_fork(machine, &task, time);
    else if (record->type == PERF_RECORD_EXIT && task_decode(record, &task))
        apply_exit(machine, &task);
    else if (record->type == PERF_RECORD_KSYMBOL && ksymbol_decode(record, &symbol))
        apply_ksymbol(machine, &symbol);
}

static void recover_kernel(struct machine *machine)
{
    machine->tried_recovery = true;
    struct build_id kernel = machine->modules->kernel->request.build_id;
    kernel_code_recover(machine->modules, &machine->recovered);
    vector_each(found, &machine->recovered)
        machine_map(
            machine,
            &(struct mapping_record){
                .start = found->start,
                .length = found->length,
                .file_offset = found->start,
                .path = found->path,
                .build_id = text_starts(found->path, KERNEL_PATH) ? kernel : (struct build_id){0},
                .in_kernel = true,
                .is_code = true,
            });
}

struct location machine_locate_kernel(struct machine *machine, uint64_t address)
{
    const struct mapping *mapping = address_space_find(machine->kernel_space, address);
    struct module *kernel = machine->modules->kernel;
    if (!mapping && !kernel->start && !machine->tried_recovery && !machine->is_recording) {
        recover_kernel(machine);
        mapping = address_space_find(machine->kernel_space, address);
    }
    if (mapping)
        return (struct location){mapping->module, address + mapping->bias};
    return kernel->start ? (struct location){machine->modules->unknown, 0}
                         : (struct location){kernel, address};
}
