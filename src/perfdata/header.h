/* All that a recording says about itself, whether in sections or, in a pipe, in records. */
#pragma once

#include "base/format/json.h"
#include "base/map.h"
#include "perfdata/records/record.h"
#include "perfdata/run_facts.h"
#include "perfdata/unknown_parts.h"

struct listed_object {
    char *path;
    struct build_id build_id;
    bool in_kernel;
};

/* Zero-initialised is empty. Strings are NULL where the recording has none. */
struct header {
    bool big_endian;
    VECTOR(struct event *) events;
    struct map event_numbers; /* id -> index + 1 */
    struct map cpu_wide_ids;  /* those known to be of a whole CPU, not of a task */
    VECTOR(struct listed_object) objects;
    char *hostname, *kernel_release, *tool_version, *arch, *cpu_model, *cpu_id;
    uint32_t cpus_online, cpus_available;
    string_vector command_line;
    uint64_t first_sample_time, last_sample_time;
    uint64_t reference_wall_time, reference_clock_time; /* one moment on both clocks, or 0 */
    uint32_t compression_level;                         /* 0: not compressed */
    bool is_directory;
    byte_vector tracing_data;
    struct run_facts facts;
    struct unknown_parts unknown_parts;
};

void header_cleanup(struct header *header);

struct error *header_check_event_count(uint64_t count);
struct event *header_add_event(struct header *header, const struct perf_event_attr *attr);
/* The first with that role and state, or NULL. */
struct event *header_find_event(const struct header *header, enum event_role role,
                                enum thread_state state);
void header_add_id(struct header *header, struct event *event, uint64_t id);
/* NULL if no event has the id. */
struct event *header_event_by_id(const struct header *header, uint64_t id);
/* NULL if the record belongs to none of the events. */
const struct event *header_event_of(const struct header *header, const struct record *record);
bool header_has_waits(const struct header *header);
/* Sonde has checked its own chains. Other tools, and `perf inject`, may have unwound theirs. */
bool header_has_unchecked_chains(const struct header *header);
bool header_has_branch_stacks(const struct header *header);
void header_add_object(struct header *header, const char *path, const struct build_id *id,
                       bool in_kernel);

/* Adds the event whose attr fills `stored`. */
struct event *header_read_event(struct header *header, struct cursor stored);
/* Takes in one feature section. One that it does not need is skipped. */
struct error *header_read_feature(struct header *header, uint64_t feature, struct cursor content);
/* Takes in a record of perf's own that adds to the header. Others are skipped. */
struct error *header_read_record(struct header *header, const struct record *record);
/* Appends a feature's content. False if the header has nothing for it. */
bool header_write_feature(const struct header *header, enum feature feature, byte_vector *out);
