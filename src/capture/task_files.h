/* Facts about a live thread, from /proc and from its memory. */
#pragma once

#include "base/arena.h"
#include "perfdata/record.h"

/* A number in /proc/TID/status, such as "Tgid"; 0 if the thread has gone. */
uint64_t task_status_number(int tid, const char *field, int base);
/* How many bytes could be read: memory may end before `size`. */
size_t task_read_memory(int tid, uint64_t address, void *bytes, size_t size);

/* Zero-initialised is empty. */
struct code_mappings {
    bool has_file_data; /* set before reading, to get the other parts of files too */
    struct arena paths;
    VECTOR(struct mapping_record) list;
};

/* Fills an empty list with the executable mappings, in order, named as the kernel would. */
void code_mappings_read(struct code_mappings *mappings, int pid, int tid);
/* NULL if none has the address. */
const struct mapping_record *code_mappings_find(const struct code_mappings *mappings,
                                                uint64_t address);
void code_mappings_cleanup(struct code_mappings *mappings);
