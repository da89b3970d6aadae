#include "record/writer/lost_mappings.h"

#include "base/pack.h"

void lost_mappings_encode(byte_vector *out, uint32_t type, uint64_t count,
                          const struct perf_event_attr *attr, uint64_t time)
{
    size_t begin = record_begin(out, type, 0);
    pack_u64(out, count);
    record_end(out, begin, attr, &(struct record_origin){.pid = -1, .tid = -1, .time = time});
}

void lost_mappings_unmap_all(const struct machine *machine, const struct perf_event_attr *attr,
                             uint64_t time, byte_vector *out)
{
    vector_each(slot, &machine->processes) {
        int32_t pid = (*slot)->pid;
        if ((*slot)->space && (*slot)->space->runs.count)
            mapping_loss_encode(out, attr, &(struct record_origin){pid, pid, .time = time});
    }
}
