#include "pipeline/prescan.h"

#include "process/locate.h"

enum { ENOUGH_ADDRESSES = 2000 };

static void note_kernel_sample(struct prescan *prescan, const struct sample_record *sample)
{
    if (sample_mode(sample) != PERF_RECORD_MISC_KERNEL ||
        prescan->kernel_addresses.count == ENOUGH_ADDRESSES)
        return;
    vector_push(&prescan->kernel_addresses, sample->ip);
    /* The first address is the sample's own, which may lie anywhere. The rest are callers. */
    uint64_t root = 0, callee = 0;
    for (struct cursor chain = sample->callchain; cursor_left(&chain);) {
        uint64_t word = cursor_u64(&chain);
        if (word == (uint64_t)PERF_CONTEXT_USER)
            break;
        if (is_context_marker(word) || word == sample->ip)
            continue;
        callee = root;
        root = word - 1;
    }
    if (root) {
        vector_push(&prescan->kernel_roots, root);
        vector_push(&prescan->kernel_callees, callee);
    }
}

bool prescan_make(struct prescan *prescan, const struct reader *recording, struct store *store)
{
    const struct bytes *files;
    size_t file_count = reader_files(recording, &files);
    OWNED(reader_free) struct reader *reader = NULL;
    if (!file_count || !succeeded(reader_open_mapped("", files, file_count, &reader)))
        return false;
    const struct header *header = reader_header(reader);
    struct modules *modules = modules_new(store, header);
    struct machine *machine = machine_new(modules);
    const struct queued_record *records;
    for (size_t count; (count = reader_next(reader, &records));) {
        for (size_t i = 0; i < count; i++) {
            struct record record = queued_record_open(&records[i], header->big_endian);
            struct sample_record sample;
            if (record.type != PERF_RECORD_SAMPLE)
                machine_apply(machine, &record, records[i].time);
            else if (sample_decode(&record, header->events.items[records[i].event_index], &sample))
                note_kernel_sample(prescan, &sample);
        }
    }
    prescan->jit_instances = modules->jit_instances;
    modules->jit_instances = (struct map){0};
    machine_free(machine);
    modules_free(modules);
    return true;
}

void prescan_cleanup(struct prescan *prescan)
{
    map_cleanup(&prescan->jit_instances);
    vector_free(&prescan->kernel_roots);
    vector_free(&prescan->kernel_callees);
    vector_free(&prescan->kernel_addresses);
}
