/* Finds out which file a new mapping is of, and gets hold of it while its process still lives. */
#pragma once

#include "record/writer/jit_files.h"

/* Thread-safe. */
struct mapped_files {
    struct store *store;
    struct build_id vdso;
    pthread_mutex_t jit_mutex;
    struct jit_files jit_files; /* for whoever holds the mutex */
};

/* Borrows the store. */
void mapped_files_init(struct mapped_files *files, struct store *store);
/* `time` is the mapping's, or 0 for one that was there before. True if `mapping` has changed. */
bool mapped_files_identify(struct mapped_files *files, struct mapping_record *mapping,
                           uint64_t time);
/* Call when a pid gets a new process. */
void mapped_files_forget(struct mapped_files *files, int32_t pid);
void mapped_files_cleanup(struct mapped_files *files);
