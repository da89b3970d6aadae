/* Where the marks seen so far leave each thread: measured or not, and in which regions. */
#pragma once

#include "base/intern.h"
#include "perfdata/records/record.h"

/* The later of a thread's, its process's and everyone's switch decides. */
struct mark_switch {
    uint64_t serial; /* 0: never switched */
    bool is_off;
};

struct marked_task {
    struct mark_switch thread, process;
    uint32_t region;
};

/* A region inside others. Ids count from 1; 0 is outside all. */
struct region {
    uint32_t outer;
    const char *name, *path; /* the path is "outer/inner" */
};

/* Zero-initialised: all is measured. For one thread. */
struct marks {
    struct mark_switch all;
    uint64_t serial;
    struct map task_numbers; /* by tid */
    VECTOR(struct marked_task) tasks;
    struct intern_table region_keys;
    VECTOR(struct region) regions;
    struct arena text;
};

/* Takes marks, and the fork and exec records that pass states on. Ignores other records. */
void marks_apply(struct marks *marks, const struct record *record);
/* Whether a record of this type may be a mark. */
static inline bool marks_are_changed_by(uint32_t record_type)
{
    return record_type == MARK_RECORD_TYPE;
}

bool marks_is_measured(const struct marks *marks, int32_t pid, int32_t tid);
uint32_t marks_region(const struct marks *marks, int32_t tid);
void marks_cleanup(struct marks *marks);
