/* An open recording or archive, with all that is needed to name its samples. */
#pragma once

#include "perfdata/reader.h"
#include "perfdata/tracepoints.h"
#include "process/branch_stack.h"
#include "process/marks.h"
#include "store/source/folders.h"

#define ARCHIVE_RECORDING "perf.data"
enum { ARCHIVE_VERSION = 1 };

/* The strings are borrowed, and all but `path` may be NULL. */
struct input_options {
    const char *path, *symfs, *kallsyms, *vmlinux, *archive;
    struct store *shared_store;
    source_folders source_folders;
};

/* Filled by replay. They count all records, whatever is filtered. */
struct recording_totals {
    uint64_t samples, period, branch_entries;
    uint64_t lost, throttles;
    uint64_t lost_side_records; /* of mappings, names and tasks, where that can be told */
    uint64_t inexact_region_calls;
    uint64_t skipped_periods; /* by a late timer */
    uint64_t first_time, last_time;
    u64_vector samples_by_event;
};

struct recording {
    const char *path;
    struct reader *reader;
    struct header *header;
    struct bundle *bundle; /* NULL without an archive */
    json_t *manifest;
    struct store *store;
    struct modules *modules;
    struct machine *machine;
    struct marks marks;
    struct branch_checker branch_checker;
    struct tracepoints *tracepoints; /* NULL without any */
    struct recording_totals totals;
    string_vector notes;           /* damage and losses, for the user */
    source_folders source_folders; /* borrowed */
    bool is_own;                   /* see origin.h */
    const char *why_not_own;

    char *spare_archive, *hostname, *kernel_release, *arch;
    struct prescan prescan;
    bool tried_prescan, has_prescan;
    pthread_mutex_t prescan_mutex;
};

struct error *recording_open(const struct input_options *options, struct recording **recording);
void recording_free(struct recording *recording);
DEFINE_CLEANUP(struct recording, recording_free)

/* How much stack was copied for each sample, kept or not; 0 if none. */
uint64_t recording_stack_dump_size(const struct recording *recording);

/* The name of a --threads part, or with -1 of the recording itself, in an archive. To be freed. */
char *archive_part_name(int part);
