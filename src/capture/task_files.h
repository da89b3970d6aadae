/* Facts about a live thread, from /proc and from its memory. */
#pragma once

#include "perfdata/record.h"

/* A number in /proc/TID/status, such as "Tgid"; 0 if the thread has gone. */
uint64_t task_status_number(int tid, const char *field, int base);
/* How many bytes could be read: memory may end before `size`. */
size_t task_read_memory(int tid, uint64_t address, void *bytes, size_t size);

/* Zero-initialised is empty. */
struct code_mappings {
    byte_vector text; /* holds the paths */
    VECTOR(struct mapping_record) list;
};

/* Replaces the list by the process's executable mappings, in order, named as the kernel would. */
void code_mappings_read(struct code_mappings *mappings, int pid, int tid);
void code_mappings_cleanup(struct code_mappings *mappings);
