/* C types as DWARF describes them. */
#pragma once

#include "object/dwarf/unit.h"

/* Where an entry is. Without a unit it stands for void, or for what cannot be read. */
struct dwarf_entry {
    struct dwarf_unit *unit;
    uint64_t offset;
};

static inline bool dwarf_entry_equal(struct dwarf_entry a, struct dwarf_entry b)
{
    return a.unit == b.unit && a.offset == b.offset;
}

/* Walks the entries below one, in the order in which they are stored. */
struct dwarf_walk {
    struct cursor entries;
    struct dwarf_entry entry;
    struct dwarf_die die;
    unsigned depth; /* of `entry`; a child has 1 */
    unsigned next_depth;
};

struct dwarf_walk dwarf_walk_below(struct dwarf_entry parent);
bool dwarf_walk_next(struct dwarf_walk *walk);
bool dwarf_walk_next_child(struct dwarf_walk *walk);

/* These two also look in the entry's abstract origin or declaration. */
const char *dwarf_entry_name(struct dwarf_entry entry);
struct dwarf_entry dwarf_entry_type(struct dwarf_entry entry);

/* The struct or union that a type points to, behind its typedef only if it has no name. */
struct dwarf_entry dwarf_type_target(struct dwarf_entry pointer);
/* 0 if not known. */
uint64_t dwarf_type_size(struct dwarf_entry type);
/* "struct page", "u8[16]"; NULL for a type without a name. */
const char *dwarf_type_name(struct dwarf_entry type, struct arena *arena);

struct dwarf_member {
    const char *path; /* "wr.sg_list", "slots[2].key" */
    const char *name; /* the last name in it */
    struct dwarf_entry type;
    bool is_whole; /* the bytes start where it does, and lie within it */
};

typedef VECTOR(struct dwarf_member) dwarf_members;

struct byte_range {
    uint64_t offset, size;
    bool is_indexed; /* an unknown number of array elements is added to the offset */
};

/* Appends the innermost members that hold the bytes: several, in a union or among bit fields. */
void dwarf_type_members(struct dwarf_entry type, struct byte_range range, struct arena *arena,
                        dwarf_members *members);
/* Appends the offsets at which `outer` has an `inner`, as a member or at the start of one. */
void dwarf_type_embeddings(struct dwarf_entry outer, struct dwarf_entry inner, u64_vector *offsets);
