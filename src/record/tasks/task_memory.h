/* A live thread's address space: what is mapped where, and the bytes in it. */
#pragma once

#include "base/arena.h"
#include "perfdata/records/record.h"

/* How many bytes could be read: memory may end before `size`. */
size_t task_read_memory(int tid, uint64_t address, void *bytes, size_t size);

typedef void mapping_taker(void *context, struct mapping_record *mapping);
/* Passes on each mapping, named as the kernel's records would. */
struct error *task_mappings(int32_t pid, int32_t tid, mapping_taker *take, void *context);

/* Zero-initialised is empty. */
struct code_mappings {
    bool has_file_data; /* set before reading, to get the other parts of files too */
    struct arena paths;
    VECTOR(struct mapping_record) list;
};

/* Fills an empty list with the executable mappings, in order. */
void code_mappings_read(struct code_mappings *mappings, int pid, int tid);
/* NULL if none has the address. */
const struct mapping_record *code_mappings_find(const struct code_mappings *mappings,
                                                uint64_t address);
void code_mappings_cleanup(struct code_mappings *mappings);
