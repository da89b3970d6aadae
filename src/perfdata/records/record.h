/* One record, and the decoded form of those that describe processes and mappings. */
#pragma once

#include "base/build_id.h"
#include "perfdata/records/event.h"

struct record {
    uint32_t type;
    uint16_t misc;
    struct bytes whole;
    struct cursor body; /* after the header */
};

uint64_t record_extent_of_any_kind(struct bytes available, bool big_endian);
/* The size of the record that starts `available`, with any payload after it; 0 if too few bytes. */
static inline uint64_t record_extent(struct bytes available, bool big_endian)
{
    struct perf_event_header header = {0};
    if (available.data && available.size >= sizeof(header) && !big_endian)
        memcpy(&header, available.data, sizeof(header));
    return header.type == PERF_RECORD_SAMPLE && header.size >= sizeof(header)
               ? header.size
               : record_extent_of_any_kind(available, big_endian);
}
/* The next of a run of whole records. */
struct record record_take(struct cursor *records);
/* `whole` is one record's extent. */
static inline struct record record_at(struct bytes whole, bool big_endian)
{
    struct record record = {.whole = whole, .body = cursor_over(whole, big_endian)};
    record.type = cursor_u32(&record.body);
    record.misc = cursor_u16(&record.body);
    cursor_u16(&record.body);
    return record;
}

/* The kernel's identity of a file. */
struct inode_id {
    uint32_t major, minor;
    uint64_t number, generation; /* 0: not known */
};

struct mapping_record {
    int32_t pid, tid;
    uint64_t start, length, file_offset;
    struct inode_id inode;
    struct build_id build_id;
    const char *path;
    bool in_kernel, is_code;
};

struct comm_record {
    int32_t pid, tid;
    const char *name;
    bool is_exec;
};

struct task_record {
    int32_t pid, parent_pid, tid, parent_tid;
    bool is_synthetic; /* describes a process that was already running */
};

struct ksymbol_record {
    uint64_t start, length;
    const char *name;
    bool is_removal;
};

/* A program's own word on what to measure. It travels as a cgroup record, which perf lets pass. */
enum { MARK_RECORD_TYPE = PERF_RECORD_CGROUP };

enum mark_kind {
    MARK_REGION_BEGIN,
    MARK_REGION_END,
    MARK_THREAD_ON,
    MARK_THREAD_OFF,
    MARK_PROCESS_ON,
    MARK_PROCESS_OFF,
    MARK_ALL_ON,
    MARK_ALL_OFF,
    MARK_KINDS,
};

enum { MAX_REGION_NAME_LENGTH = 255, MAX_COMM_LENGTH = 15 };

struct mark_record {
    enum mark_kind kind;
    int32_t pid, tid;
    const char *name; /* of a region that begins; otherwise "" */
    /* Not stored. On an end: the call only pauses, until a beginning with this number. Else 0. */
    uint64_t paused_call;
};

/* Each is false if the record is too short, and the first two also for one of another type.
 * Strings point into the record. */
bool mapping_decode(const struct record *record, struct mapping_record *mapping);
bool comm_decode(const struct record *record, struct comm_record *comm);
bool task_decode(const struct record *record, struct task_record *task);
bool ksymbol_decode(const struct record *record, struct ksymbol_record *ksymbol);
/* Also false for any record that is not a mark. */
bool mark_decode(const struct record *record, struct mark_record *mark);
/* The count in a LOST or LOST_SAMPLES record. */
uint64_t lost_decode(const struct record *record);

/* When a record of `event` happened; 0 if it does not say. */
uint64_t record_time(const struct record *record, const struct perf_event_attr *attr);
/* Which event id a record carries, laid out as `attr` says; 0 if none. */
uint64_t record_id(const struct record *record, const struct perf_event_attr *attr);

/* The fields that end a record other than a sample. */
struct record_origin {
    int32_t pid, tid;
    uint64_t time, id;
    uint32_t cpu;
};

struct record_origin record_origin(const struct record *record, const struct perf_event_attr *attr);

/* Encoding: begin, pack the body, end. `attr` is NULL for a record without origin fields. */
size_t record_begin(byte_vector *out, uint32_t type, uint16_t misc);
void record_end(byte_vector *out, size_t begin, const struct perf_event_attr *attr,
                const struct record_origin *origin);
void mapping_encode(byte_vector *out, const struct mapping_record *mapping,
                    const struct perf_event_attr *attr, const struct record_origin *origin);
/* A mapping over all of a process, which says that records of its mappings may have been lost. */
void mapping_loss_encode(byte_vector *out, const struct perf_event_attr *attr,
                         const struct record_origin *origin);
bool mapping_is_loss(const struct mapping_record *mapping);
void comm_encode(byte_vector *out, const struct comm_record *comm,
                 const struct perf_event_attr *attr, const struct record_origin *origin);
/* `type` is PERF_RECORD_FORK or PERF_RECORD_EXIT. */
void task_record_encode(byte_vector *out, uint32_t type, const struct task_record *task,
                        const struct perf_event_attr *attr, const struct record_origin *origin);
void ksymbol_record_encode(byte_vector *out, const struct ksymbol_record *ksymbol,
                           const struct perf_event_attr *attr, const struct record_origin *origin);
void mark_encode(byte_vector *out, const struct mark_record *mark,
                 const struct perf_event_attr *attr, const struct record_origin *origin);
void lost_encode(byte_vector *out, uint64_t count, const struct perf_event_attr *attr,
                 const struct record_origin *origin);
