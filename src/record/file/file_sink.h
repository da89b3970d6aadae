/* Ends the recorder's files, and starts each next one so that it can be read alone. */
#pragma once

#include "record/file/cache_queue.h"
#include "record/writer/jit_files.h"
#include "record/file/record_files.h"
#include "record/file/synthesize.h"
#include "record/offcpu/waits.h"
#include "symbolize/sampled_code.h"

/* For the record writer's thread, except that `jit_files` is for whoever holds its mutex. */
struct rotation {
    /* Borrowed. They are as the records written so far have left them. */
    const struct record_settings *settings;
    const struct perf_event_attr *attr;
    struct header *header;
    struct machine *machine;
    struct marks *marks;
    struct waits *waits;
    const struct kallsyms *kernel_table; /* NULL without one */

    struct record_files files;
    struct sampled_code sampled; /* in this file */
    struct synthesizer synthesizer;
    u64_vector switch_times;         /* asked for and still to come, in order */
    struct cache_queue *cache_queue; /* NULL until it is needed */
    bool has_cached_kernel;
    pthread_mutex_t jit_mutex;
    struct jit_files jit_files;
};

/* Before what it borrows, which the cache's thread may still be reading. */
void rotation_cleanup(struct rotation *rotation);

/* Takes every record that is not a sample. */
void rotation_note(struct rotation *rotation, const struct record *record);
/* Takes the next time at which a switch was asked for, unless that is after `time`. */
bool rotation_take_switch(struct rotation *rotation, uint64_t time, uint64_t *asked_for);

/* For these, all records up to `time` must have been written. */
struct error *rotation_switch(struct rotation *rotation, uint64_t time);
/* Moves on from a full file or segment, or else brings the file up to date. */
struct error *rotation_advance(struct rotation *rotation, uint64_t time);
struct error *rotation_finish(struct rotation *rotation, uint64_t time);
/* Caches the last file's code, also if that file failed, and waits for the cache. */
void rotation_end(struct rotation *rotation);
