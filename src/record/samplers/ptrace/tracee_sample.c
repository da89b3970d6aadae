#include "record/samplers/ptrace/tracee_sample.h"

#include "base/pack.h"
#include "record/tasks/task_memory.h"

static void pack_frame_chain(byte_vector *out, const struct tracee *tracee,
                             const struct thread_registers *registers)
{
    uint64_t chain[PERF_MAX_STACK_DEPTH + 1] = {PERF_CONTEXT_USER, registers->ip};
    uint64_t signature = tracee_signature_mask(tracee);
    size_t count = 2;
    /* Go keeps the saved frame pointer of arm64 just below the stack. */
    for (uint64_t frame[2] = {registers->fp}, floor = registers->sp - sizeof(*frame);
         count < ARRAY_SIZE(chain) && !registers->is_32bit && frame[0] >= floor;
         chain[count++] = frame[1] & ~signature) {
        floor = frame[0] + sizeof(frame);
        if (task_read_memory(tracee->tid, frame[0], frame, sizeof(frame)) != sizeof(frame))
            break;
    }
    pack_u64(out, count);
    pack_bytes(out, chain, count * sizeof(*chain));
}

static void pack_user_state(byte_vector *out, const struct tracee *tracee,
                            const struct thread_registers *registers, size_t dump_size)
{
    pack_u64(out, registers->is_32bit ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64);
    tracee_pack_registers(out, tracee, registers);
    uint8_t *field = vector_reserve(out, dump_size + 16) + out->count;
    uint64_t size = task_read_memory(tracee->tid, registers->sp, field + 8, dump_size) & ~7U;
    memcpy(field, &size, sizeof(size));
    out->count += 8 + size;
    if (size)
        pack_u64(out, size);
}

void tracee_sample_take(struct tracee_sample *sample, const struct perf_event_attr *attr,
                        const struct tracee *tracee, const struct thread_registers *registers)
{
    byte_vector *out = &sample->fields;
    sample->ip = registers->ip;
    out->count = 0;
    vector_reserve(out, 1);
    if (attr->exclude_callchain_user)
        pack_u64(out, 0); /* no kernel frames */
    else if (attr_has_stacks(attr))
        pack_frame_chain(out, tracee, registers);
    sample->branches_at = out->count;
    if (attr->sample_stack_user)
        pack_user_state(out, tracee, registers, attr->sample_stack_user);
}

void tracee_sample_pack(byte_vector *out, const struct tracee_sample *sample,
                        const struct perf_event_attr *attr, const struct branch *branches,
                        size_t branch_count)
{
    pack_bytes(out, sample->fields.items, sample->branches_at);
    if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK)
        pack_u64(out, branch_count);
    while (branch_count)
        branch_encode(out, &branches[--branch_count]);
    pack_bytes(out, sample->fields.items + sample->branches_at,
               sample->fields.count - sample->branches_at);
}
