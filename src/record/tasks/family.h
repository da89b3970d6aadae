/*
 * The threads of the recorded program and of its descendants. Their records come from several
 * rings, so each fact carries its time and they may be given in any order.
 */
#pragma once

#include "base/map.h"
#include "perfdata/records/record.h"

struct relative {
    int32_t pid, tid;
    uint64_t seen_at; /* when it was last born, named or found alive */
    uint64_t exited_at, executed_at, mapped_at;
};

/* Zero-initialised is empty. */
struct family {
    struct map numbers; /* by tid */
    VECTOR(struct relative) threads;
    size_t prunes_at;
    uint64_t exits;
    u32_vector ended_in_exec; /* tids that family_cut_off_at may hold for */
};

/* Takes fork, exit, name and mapping records, and ignores others. */
void family_note(struct family *family, const struct record *record, struct record_origin origin);
void family_add(struct family *family, int32_t pid, int32_t tid, uint64_t time);
bool family_has(const struct family *family, int32_t tid, uint64_t time);
/* Whether any thread of it is known, living or not. This looks through all of them. */
bool family_has_process(const struct family *family, int32_t pid);
/*
 * When the kernel reported the thread's exit in the middle of an exec. It does that when the
 * program is setuid or the like: the thread lives on, without its events. 0 if it has not.
 */
uint64_t family_cut_off_at(const struct family *family, int32_t tid);

/* Appends each process that has a living thread, once. */
void family_processes(const struct family *family, u32_vector *pids);
/* Makes up for lost records from /proc: drops the threads that have gone, and adds the children
 * that were started after `since`, which is on CLOCK_BOOTTIME. */
void family_refresh(struct family *family, uint64_t since);
void family_cleanup(struct family *family);
