/* Units of debugging entries, and the values that are stored relative to one. */
#pragma once

#include "object/dwarf/file.h"

struct dwarf_unit {
    struct dwarf_file *file;
    uint64_t offset, root, end; /* in .debug_info: of the header, the first entry, the next unit */
    uint64_t abbrev_offset, dwo_id;
    struct dwarf_encoding encoding;
    uint8_t type;

    /* Set by dwarf_unit_open. */
    bool was_opened, is_usable;
    struct dwarf_abbrevs *abbrevs;
    uint64_t base_address, addr_base, str_offsets_base, rnglists_base, loclists_base,
        gnu_ranges_base;
    struct dwarf_unit *skeleton; /* of a split unit */
};

/* Fills file->units from the headers, once. Type units are left out. */
void dwarf_units_list(struct dwarf_file *file);
/* The unit that holds an offset of .debug_info, or NULL. */
struct dwarf_unit *dwarf_unit_at(struct dwarf_file *file, uint64_t offset);

/* Reads the root entry, once. The functions after dwarf_unit_root need this to have succeeded. */
bool dwarf_unit_open(struct dwarf_unit *unit);
/* Opens the unit too. */
bool dwarf_unit_root(struct dwarf_unit *unit, struct dwarf_die *root);

/* From an offset of .debug_info to the end of the unit. */
struct cursor dwarf_unit_entries(const struct dwarf_unit *unit, uint64_t offset);
bool dwarf_unit_die(const struct dwarf_unit *unit, uint64_t offset, struct dwarf_die *die);
/* Reads the entry that a reference names, and returns its unit; NULL on failure. */
struct dwarf_unit *dwarf_unit_follow(struct dwarf_unit *unit, struct dwarf_value reference,
                                     struct dwarf_die *die);
/* NULL if the value is no string or cannot be read. */
const char *dwarf_unit_string(const struct dwarf_unit *unit, struct dwarf_value value);

/* Where a list starts in DEBUG_RNGLISTS or DEBUG_LOCLISTS; UINT64_MAX if it is not there. */
uint64_t dwarf_list_offset(const struct dwarf_unit *unit, enum dwarf_section section,
                           struct dwarf_value list);

#define DWARF_NO_ADDRESS UINT64_MAX

bool dwarf_is_address(struct dwarf_value value);
uint64_t dwarf_unit_address(const struct dwarf_unit *unit, struct dwarf_value value);
uint64_t dwarf_unit_indexed_address(const struct dwarf_unit *unit, uint64_t index);

static inline uint64_t dwarf_unit_position(const struct dwarf_unit *unit,
                                           const struct cursor *entries)
{
    return unit->end - cursor_left(entries);
}
