#include "record/file/synthesize.h"

#include "base/pack.h"

#define ANONYMOUS "//anon"
enum { LIVES = 1, HAS_EXITED };

struct kernel_record {
    uint64_t serial;
    byte_vector bytes;
};

/* BPF programs may come and go all day, but they do so in the same few places. */
static void note_kernel_code(struct synthesizer *synthesizer, const struct record *record,
                             uint64_t start, uint64_t length)
{
    uint32_t number =
        intern(&synthesizer->kernel_places, (uint64_t[]){start, length}, 2 * sizeof(uint64_t));
    struct kernel_record *latest = vector_at(&synthesizer->kernel_records, number - 1);
    latest->serial = synthesizer->kernel_serial++;
    latest->bytes.count = 0;
    pack_bytes(&latest->bytes, record->whole.data, record->whole.size);
}

void synthesizer_note(struct synthesizer *synthesizer, const struct record *record)
{
    struct task_record task;
    struct comm_record comm;
    struct ksymbol_record symbol;
    struct mapping_record mapping;
    if (record->type == PERF_RECORD_KSYMBOL && ksymbol_decode(record, &symbol))
        note_kernel_code(synthesizer, record, symbol.start, symbol.length);
    else if (mapping_decode(record, &mapping) && mapping.in_kernel)
        note_kernel_code(synthesizer, record, mapping.start, mapping.length);
    else if (record->type == PERF_RECORD_EXIT && task_decode(record, &task))
        *map_slot(&synthesizer->fates, (uint32_t)task.tid) = HAS_EXITED;
    else if (record->type == PERF_RECORD_FORK && task_decode(record, &task))
        *map_slot(&synthesizer->fates, (uint32_t)task.tid) = LIVES;
    else if (record->type == PERF_RECORD_COMM && comm_decode(record, &comm))
        *map_slot(&synthesizer->fates, (uint32_t)comm.tid) = LIVES;
}

DEFINE_ORDER(by_serial, struct kernel_record, serial)

/* In their first order, since later ones lie over earlier ones. */
static void write_kernel_code(const struct synthesizer *synthesizer, byte_vector *out)
{
    OWNED(vector) VECTOR(struct kernel_record) ordered = {0};
    vector_append(&ordered, synthesizer->kernel_records.items, synthesizer->kernel_records.count);
    vector_sort(&ordered, by_serial);
    vector_each(record, &ordered)
        pack_bytes(out, record->bytes.items, record->bytes.count);
}

struct pen {
    byte_vector *out;
    const struct perf_event_attr *attr;
    struct record_origin origin;
};

static void write_mapping(const struct pen *pen, struct mapping_record mapping)
{
    mapping.pid = mapping.tid = pen->origin.pid;
    mapping_encode(pen->out, &mapping, pen->attr, &pen->origin);
}

/* JIT names are filed under the count of programs that have had the pid, so a reader must reach the
 * same count. */
static void write_earlier_jits(const struct pen *pen, uint32_t count)
{
    struct comm_record exec = {pen->origin.pid, pen->origin.pid, "jit", .is_exec = true};
    for (; count; count--) {
        write_mapping(pen,
                      (struct mapping_record){.length = 1, .path = ANONYMOUS, .is_code = true});
        comm_encode(pen->out, &exec, pen->attr, &pen->origin);
    }
    /* Readers wait for a vDSO after an exec. */
    write_mapping(pen, (struct mapping_record){.path = "[vdso]"});
}

static void write_process(const struct pen *pen, const struct machine *machine,
                          const struct process *process)
{
    uint32_t earlier_jits =
        map_get(&machine->modules->jit_instances, (uint32_t)process->pid) - (process->jit != NULL);
    if (earlier_jits)
        write_earlier_jits(pen, earlier_jits);
    if (process->jit && process->jit->jit->dump_path)
        write_mapping(pen, (struct mapping_record){.path = process->jit->jit->dump_path});
    if (!process->space)
        return;
    address_space_each(mapping, process->space) {
        const struct module *module = mapping->module;
        write_mapping(pen, (struct mapping_record){
                               .start = mapping->start,
                               .length = mapping->end - mapping->start,
                               .file_offset = mapping->start + mapping->bias,
                               .inode.number = module->request.inode,
                               .inode.generation = module->request.inode_generation,
                               .build_id = module->request.build_id,
                               .path = module_is_jit(module) ? ANONYMOUS : module->path,
                               .is_code = true,
                           });
    }
}

static void write_regions(const struct pen *pen, const struct marks *marks)
{
    OWNED(vector) u32_vector nest = {0};
    for (uint32_t id = marks_region(marks, pen->origin.tid); id;
         id = marks->regions.items[id].outer)
        vector_push(&nest, id);
    while (nest.count) {
        struct mark_record mark = {MARK_REGION_BEGIN, pen->origin.pid, pen->origin.tid,
                                   .name = marks->regions.items[nest.items[--nest.count]].name};
        mark_encode(pen->out, &mark, pen->attr, &pen->origin);
    }
}

void synthesizer_write(const struct synthesizer *synthesizer, const struct machine *machine,
                       const struct marks *marks, const struct perf_event_attr *attr,
                       byte_vector *out)
{
    write_kernel_code(synthesizer, out);
    OWNED(map) struct map written = {0};
    vector_each(slot, &machine->threads) {
        const struct thread *thread = *slot;
        if (map_get(&synthesizer->fates, (uint32_t)thread->tid) != LIVES)
            continue;
        struct pen pen = {out, attr, {.pid = thread->pid, .tid = thread->tid}};
        if (!(*map_slot(&written, (uint32_t)thread->pid))++)
            write_process(&pen, machine, thread->process);
        struct comm_record comm = {thread->pid, thread->tid,
                                   .name = intern_get(&machine->comms, thread->comm)};
        comm_encode(out, &comm, attr, &pen.origin);
        write_regions(&pen, marks);
    }
}

void synthesizer_cleanup(struct synthesizer *synthesizer)
{
    map_cleanup(&synthesizer->fates);
    vector_each(record, &synthesizer->kernel_records)
        vector_free(&record->bytes);
    vector_free(&synthesizer->kernel_records);
    intern_cleanup(&synthesizer->kernel_places);
}
