/*
 * Names and lines that stand on their own, without the file that they came from: what a recording
 * carries, and what a JIT compiler reports. Zero-initialised is empty; read-only once sorted.
 */
#pragma once

#include "base/arena.h"
#include "base/format/json.h"
#include "object/object.h"

struct named_range {
    uint64_t start, end;
    uint64_t since; /* when JIT code was put here; 0 if not known */
    uint64_t reach; /* the greatest end among this range and all before it */
    struct function_entry function;
    uint32_t first_site, site_count;
};

/* The source frames from an address up to the next site, or the end of its range. */
struct site {
    uint64_t start;
    uint32_t first_frame, frame_count;
};

struct name_table {
    VECTOR(struct named_range) ranges;
    VECTOR(struct site) sites;
    source_frames frames;
    struct arena text;
};

/* These copy their strings. Sites belong to the range added last, and come in address order. */
void name_table_add(struct name_table *table, uint64_t start, uint64_t end, uint64_t since,
                    const struct function_entry *function);
void name_table_add_site(struct name_table *table, uint64_t start,
                         const struct source_frame *frames, size_t count);
void name_table_sort(struct name_table *table);
void name_table_cleanup(struct name_table *table);

/*
 * The latest range over the address that was in place at `time`, or NULL. `rival` is then another
 * of a different name that cannot be told from it by time, or NULL.
 */
const struct named_range *name_table_find(const struct name_table *table, uint64_t address,
                                          uint64_t time, const struct named_range **rival);
void name_table_frames(const struct name_table *table, const struct named_range *range,
                       uint64_t address, source_frames *frames);
/* Adds a copy of another table's range, with its sites. */
void name_table_copy_range(struct name_table *table, const struct name_table *from,
                           const struct named_range *range);

json_t *name_table_to_json(const struct name_table *table);
/* Adds what it can make sense of, and sorts. */
void name_table_from_json(struct name_table *table, const json_t *ranges);
