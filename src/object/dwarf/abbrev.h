/* Abbreviations, which describe the layout of debugging entries (DIEs), and reading by them. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "base/vector.h"
#include "object/dwarf/form.h"

/* The attributes that lookups use. All others are stepped over. */
enum dwarf_field {
    FIELD_SIBLING,
    FIELD_NAME,
    FIELD_LINKAGE_NAME,
    FIELD_ORIGIN, /* abstract origin or specification */
    FIELD_DECLARATION,
    FIELD_INLINE,
    FIELD_DECL_FILE,
    FIELD_DECL_LINE,
    FIELD_CALL_FILE,
    FIELD_CALL_LINE,
    FIELD_DISCRIMINATOR,
    FIELD_LOW_PC,
    FIELD_HIGH_PC,
    FIELD_RANGES,
    FIELD_LANGUAGE,
    FIELD_STMT_LIST,
    FIELD_COMP_DIR,
    FIELD_DWO_NAME,
    FIELD_DWO_ID,
    FIELD_ADDR_BASE,
    FIELD_STR_OFFSETS_BASE,
    FIELD_RNGLISTS_BASE,
    FIELD_GNU_RANGES_BASE,
    FIELD_TYPE,
    FIELD_BYTE_SIZE,
    FIELD_BIT_SIZE,
    FIELD_DATA_BIT_OFFSET,
    FIELD_MEMBER_LOCATION,
    FIELD_COUNT,
    FIELD_UPPER_BOUND,
    FIELD_LOCATION,
    FIELD_FRAME_BASE,
    FIELD_LOCLISTS_BASE,
    FIELD_UNUSED,
};

struct dwarf_attribute {
    uint16_t form;
    uint8_t field;
    int8_t size;
    uint32_t constant;
};

struct dwarf_abbrev {
    uint64_t fields; /* a bit for each dwarf_field */
    uint32_t tag;
    int16_t size; /* of all the values, or DWARF_SIZE_VARIES */
    uint16_t attribute_count;
    bool has_children;
    struct dwarf_attribute attributes[];
};

/* Parsed only as far as the codes asked for: indexing a unit needs just its first entry. */
struct dwarf_abbrevs {
    struct cursor unparsed;
    struct dwarf_encoding encoding;
    struct arena *arena;
    VECTOR(const struct dwarf_abbrev *) parsed;
    size_t numbered_in_order; /* how many of the first have the codes 1, 2, 3... */
    struct map others_by_code;
};

struct dwarf_die {
    const struct dwarf_abbrev *abbrev;
    struct dwarf_value values[FIELD_UNUSED]; /* set only for the abbreviation's fields */
};

const struct dwarf_abbrev *dwarf_abbrevs_search(struct dwarf_abbrevs *table, uint64_t code);
/* Parses the rest, after which no search changes the table. */
void dwarf_abbrevs_finish(struct dwarf_abbrevs *table);
void dwarf_abbrevs_cleanup(struct dwarf_abbrevs *table);

/* Starts an entry. NULL at the end of a list of children, and if the cursor failed. */
static inline const struct dwarf_abbrev *dwarf_abbrevs_next(struct dwarf_abbrevs *table,
                                                            struct cursor *entries)
{
    uint64_t code = cursor_uleb(entries);
    if (code - 1 < table->numbered_in_order)
        return table->parsed.items[code - 1];
    const struct dwarf_abbrev *abbrev = code ? dwarf_abbrevs_search(table, code) : NULL;
    if (code && !abbrev)
        cursor_fail(entries);
    return abbrev;
}

/* Either of these finishes the entry. */
void dwarf_die_read(struct dwarf_die *die, const struct dwarf_abbrev *abbrev,
                    struct cursor *entries, struct dwarf_encoding encoding);
void dwarf_die_skip(const struct dwarf_abbrev *abbrev, struct cursor *entries,
                    struct dwarf_encoding encoding);

static inline bool dwarf_abbrev_has(const struct dwarf_abbrev *abbrev, enum dwarf_field field)
{
    return abbrev->fields >> field & 1;
}

/* Its form and number are 0 if the entry lacks the field. */
static inline struct dwarf_value dwarf_die_value(const struct dwarf_die *die,
                                                 enum dwarf_field field)
{
    return dwarf_abbrev_has(die->abbrev, field) ? die->values[field] : (struct dwarf_value){0};
}

static inline uint64_t dwarf_die_number(const struct dwarf_die *die, enum dwarf_field field)
{
    return dwarf_die_value(die, field).number;
}
