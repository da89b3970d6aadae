#include "object/types/dwarf_types.h"

#include <dwarf.h>
#include <inttypes.h>

/* Damaged entries can refer to each other in a circle. */
enum { NESTING_LIMIT = 16, MEMBER_VISIT_LIMIT = 1024 };

static bool read_entry(struct dwarf_entry entry, struct dwarf_die *die)
{
    return entry.unit && dwarf_unit_die(entry.unit, entry.offset, die);
}

static struct dwarf_entry referred(struct dwarf_entry from, const struct dwarf_die *die,
                                   enum dwarf_field field)
{
    struct dwarf_value reference = dwarf_die_value(die, field);
    struct dwarf_die target;
    bool is_within_unit = reference.form >= DW_FORM_ref1 && reference.form <= DW_FORM_ref_udata;
    return (struct dwarf_entry){dwarf_unit_follow(from.unit, reference, &target),
                                reference.number + (is_within_unit ? from.unit->offset : 0)};
}

struct dwarf_walk dwarf_walk_below(struct dwarf_entry parent)
{
    struct dwarf_walk walk = {.entry = parent};
    if (parent.unit) {
        walk.entries = dwarf_unit_entries(parent.unit, parent.offset);
        const struct dwarf_abbrev *abbrev = dwarf_abbrevs_next(parent.unit->abbrevs, &walk.entries);
        if (abbrev)
            dwarf_die_skip(abbrev, &walk.entries, parent.unit->encoding);
        walk.next_depth = abbrev && abbrev->has_children;
    }
    return walk;
}

bool dwarf_walk_next(struct dwarf_walk *walk)
{
    const struct dwarf_unit *unit = walk->entry.unit;
    for (; walk->next_depth && cursor_left(&walk->entries); walk->next_depth--) {
        walk->entry.offset = dwarf_unit_position(unit, &walk->entries);
        const struct dwarf_abbrev *abbrev = dwarf_abbrevs_next(unit->abbrevs, &walk->entries);
        if (!abbrev)
            continue;
        dwarf_die_read(&walk->die, abbrev, &walk->entries, unit->encoding);
        walk->depth = walk->next_depth;
        walk->next_depth += abbrev->has_children;
        return !walk->entries.failed;
    }
    return false;
}

bool dwarf_walk_next_child(struct dwarf_walk *walk)
{
    while (dwarf_walk_next(walk))
        if (walk->depth == 1)
            return true;
    return false;
}

/* Moves to the entry that has the field, and reads it. */
static bool inherit(struct dwarf_entry *entry, enum dwarf_field field, struct dwarf_die *die)
{
    for (int i = 0; i < NESTING_LIMIT && read_entry(*entry, die); i++) {
        if (dwarf_abbrev_has(die->abbrev, field))
            return true;
        *entry = referred(*entry, die, FIELD_ORIGIN);
    }
    return false;
}

const char *dwarf_entry_name(struct dwarf_entry entry)
{
    struct dwarf_die die;
    return inherit(&entry, FIELD_NAME, &die)
               ? dwarf_unit_string(entry.unit, dwarf_die_value(&die, FIELD_NAME))
               : NULL;
}

struct dwarf_entry dwarf_entry_type(struct dwarf_entry entry)
{
    struct dwarf_die die;
    return inherit(&entry, FIELD_TYPE, &die) ? referred(entry, &die, FIELD_TYPE)
                                             : (struct dwarf_entry){0};
}

static bool is_qualifier(uint32_t tag)
{
    return tag == DW_TAG_const_type || tag == DW_TAG_volatile_type || tag == DW_TAG_restrict_type ||
           tag == DW_TAG_atomic_type;
}

static bool is_record(uint32_t tag)
{
    return tag == DW_TAG_structure_type || tag == DW_TAG_union_type;
}

/* Moves past typedefs and qualifiers, reads the entry there, and gives its tag; 0 for void. */
static uint32_t strip(struct dwarf_entry *type, struct dwarf_die *die)
{
    for (int i = 0; i < NESTING_LIMIT && read_entry(*type, die); i++) {
        if (die->abbrev->tag != DW_TAG_typedef && !is_qualifier(die->abbrev->tag))
            return die->abbrev->tag;
        *type = referred(*type, die, FIELD_TYPE);
    }
    return 0;
}

struct dwarf_entry dwarf_type_target(struct dwarf_entry pointer)
{
    struct dwarf_die die;
    if (strip(&pointer, &die) != DW_TAG_pointer_type)
        return (struct dwarf_entry){0};
    struct dwarf_entry declared = referred(pointer, &die, FIELD_TYPE), target = declared;
    if (!is_record(strip(&target, &die)))
        return (struct dwarf_entry){0};
    return dwarf_entry_name(target) ? target : declared;
}

/* A field that holds an expression instead gives the fallback. */
static uint64_t constant_or(const struct dwarf_die *die, enum dwarf_field field, uint64_t fallback)
{
    struct dwarf_value value = dwarf_die_value(die, field);
    bool is_constant = (value.form >= DW_FORM_data2 && value.form <= DW_FORM_data8) ||
                       value.form == DW_FORM_data1 || value.form == DW_FORM_udata ||
                       value.form == DW_FORM_sdata || value.form == DW_FORM_implicit_const;
    return is_constant ? value.number : fallback;
}

/* Over all its dimensions; 0 for a flexible array. */
static uint64_t element_count(struct dwarf_entry array, unsigned *dimensions)
{
    uint64_t count = 1;
    *dimensions = 0;
    for (struct dwarf_walk walk = dwarf_walk_below(array); dwarf_walk_next_child(&walk);
         ++*dimensions)
        count *= constant_or(&walk.die, FIELD_COUNT,
                             constant_or(&walk.die, FIELD_UPPER_BOUND, UINT64_MAX) + 1);
    return count;
}

uint64_t dwarf_type_size(struct dwarf_entry type)
{
    uint64_t count = 1;
    struct dwarf_die die;
    for (int i = 0; i < NESTING_LIMIT; i++) {
        uint32_t tag = strip(&type, &die);
        if (!tag)
            break;
        if (tag != DW_TAG_array_type)
            return count * constant_or(&die, FIELD_BYTE_SIZE,
                                       tag == DW_TAG_pointer_type ? sizeof(uint64_t) : 0);
        unsigned dimensions;
        count *= element_count(type, &dimensions);
        type = referred(type, &die, FIELD_TYPE);
    }
    return 0;
}

const char *dwarf_type_name(struct dwarf_entry type, struct arena *arena)
{
    const char *suffix = "";
    struct dwarf_die die;
    for (int i = 0; i < NESTING_LIMIT && read_entry(type, &die); i++) {
        uint32_t tag = die.abbrev->tag;
        unsigned dimensions;
        if (tag == DW_TAG_pointer_type) {
            suffix = arena_format(arena, " *%s", suffix + (*suffix == ' '));
        } else if (tag == DW_TAG_array_type && !strchr(suffix, '*')) {
            uint64_t count = element_count(type, &dimensions);
            if (dimensions != 1)
                return NULL;
            suffix = arena_format(arena, "%s[%" PRIu64 "]", suffix, count);
        } else if (!is_qualifier(tag)) {
            const char *name = dwarf_entry_name(type);
            const char *keyword = tag == DW_TAG_structure_type     ? "struct "
                                  : tag == DW_TAG_union_type       ? "union "
                                  : tag == DW_TAG_enumeration_type ? "enum "
                                                                   : "";
            return name ? arena_format(arena, "%s%s%s", keyword, name, suffix) : NULL;
        }
        type = referred(type, &die, FIELD_TYPE);
    }
    return NULL;
}

struct member_search {
    struct arena *arena;
    dwarf_members *found;
    int visits_left;
};

static void search_within(struct member_search *search, struct dwarf_member outer,
                          struct byte_range range);

static struct byte_range extent_of(const struct dwarf_walk *member, struct dwarf_entry type)
{
    uint64_t first_bit = constant_or(&member->die, FIELD_DATA_BIT_OFFSET, UINT64_MAX);
    if (first_bit != UINT64_MAX)
        return (struct byte_range){
            .offset = first_bit / 8,
            .size = (first_bit % 8 + constant_or(&member->die, FIELD_BIT_SIZE, 1) + 7) / 8};
    bool has_offset = dwarf_abbrev_has(member->die.abbrev, FIELD_MEMBER_LOCATION);
    return (struct byte_range){
        .offset = constant_or(&member->die, FIELD_MEMBER_LOCATION, has_offset ? UINT64_MAX : 0),
        .size = dwarf_type_size(type)};
}

static void search_record(struct member_search *search, struct dwarf_member record,
                          struct byte_range range)
{
    uint64_t record_size = dwarf_type_size(record.type);
    for (struct dwarf_walk walk = dwarf_walk_below(record.type); dwarf_walk_next_child(&walk);) {
        if (walk.die.abbrev->tag != DW_TAG_member)
            continue;
        struct dwarf_member member = record;
        member.type = dwarf_entry_type(walk.entry);
        struct byte_range extent = extent_of(&walk, member.type), inner = range;
        inner.offset -= extent.offset;
        /* Arrays without elements also serve as markers in the middle of a struct. */
        bool is_flexible = !extent.size && range.offset >= extent.offset &&
                           record_size - extent.offset < sizeof(uint64_t) &&
                           range.offset <= INT32_MAX;
        bool is_bit_field = dwarf_abbrev_has(walk.die.abbrev, FIELD_BIT_SIZE);
        bool overlaps = is_bit_field && extent.offset - range.offset < range.size;
        if (inner.offset >= extent.size && !is_flexible && !overlaps)
            continue;
        const char *name = dwarf_entry_name(walk.entry);
        if (name) {
            member.name = name;
            member.path =
                arena_format(search->arena, "%s%s%s", record.path, *record.path ? "." : "", name);
        }
        if (!is_bit_field) {
            search_within(search, member, inner);
        } else if (name && !range.is_indexed) {
            member.is_whole = true;
            vector_push(search->found, member);
        }
    }
}

static void search_array(struct member_search *search, struct dwarf_member array,
                         struct byte_range range)
{
    unsigned dimensions;
    element_count(array.type, &dimensions);
    struct dwarf_member element = array;
    element.type = dwarf_entry_type(array.type);
    uint64_t size = dwarf_type_size(element.type);
    if (!size)
        return;
    element.path =
        range.is_indexed || dimensions != 1
            ? arena_format(search->arena, "%s[]", array.path)
            : arena_format(search->arena, "%s[%" PRIu64 "]", array.path, range.offset / size);
    search_within(search, element, (struct byte_range){range.offset % size, range.size, false});
}

static void search_within(struct member_search *search, struct dwarf_member outer,
                          struct byte_range range)
{
    struct dwarf_die die;
    struct dwarf_member stripped = outer;
    uint32_t tag = search->visits_left-- > 0 ? strip(&stripped.type, &die) : 0;
    size_t before = search->found->count;
    if (is_record(tag))
        search_record(search, stripped, range);
    else if (tag == DW_TAG_array_type)
        search_array(search, stripped, range);
    bool has_whole_part = false;
    for (size_t i = before; i < search->found->count; i++)
        has_whole_part |= search->found->items[i].is_whole;
    outer.is_whole = !range.offset && range.size <= dwarf_type_size(outer.type);
    bool is_scalar = !is_record(tag) && tag != DW_TAG_array_type;
    if (tag && outer.name && !range.is_indexed &&
        (is_scalar || (outer.is_whole && !has_whole_part))) {
        search->found->count = before;
        vector_push(search->found, outer);
    }
}

void dwarf_type_members(struct dwarf_entry type, struct byte_range range, struct arena *arena,
                        dwarf_members *members)
{
    struct member_search search = {arena, members, MEMBER_VISIT_LIMIT};
    search_within(&search, (struct dwarf_member){.path = "", .type = type}, range);
}

static bool starts_with(struct dwarf_entry outer, struct dwarf_entry inner)
{
    struct dwarf_die die;
    for (int i = 0; i < NESTING_LIMIT && is_record(strip(&outer, &die)); i++) {
        if (dwarf_entry_equal(outer, inner))
            return true;
        struct dwarf_walk walk = dwarf_walk_below(outer);
        if (!dwarf_walk_next_child(&walk))
            break;
        outer = dwarf_entry_type(walk.entry);
    }
    return false;
}

void dwarf_type_embeddings(struct dwarf_entry outer, struct dwarf_entry inner, u64_vector *offsets)
{
    struct dwarf_die die;
    strip(&inner, &die);
    for (struct dwarf_walk walk = dwarf_walk_below(outer); dwarf_walk_next_child(&walk);) {
        struct dwarf_entry type = dwarf_entry_type(walk.entry);
        if (walk.die.abbrev->tag == DW_TAG_member && starts_with(type, inner))
            vector_push(offsets, extent_of(&walk, type).offset);
    }
}
