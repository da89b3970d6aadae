#include "object/dwarf/folded.h"

#include "base/intern.h"
#include "object/dwarf/names.h"

#include <dwarf.h>

void dwarf_find_sequence_starts(struct dwarf_unit *unit, uint32_t number, sequence_starts *starts)
{
    struct dwarf_die root;
    if (!dwarf_unit_root(unit, &root) || !dwarf_abbrev_has(root.abbrev, FIELD_STMT_LIST))
        return;
    struct cursor rest =
        dwarf_file_cursor(unit->file, DEBUG_LINE, dwarf_die_number(&root, FIELD_STMT_LIST));
    uint64_t length = cursor_u32(&rest);
    struct cursor table = cursor_split(&rest, length == UINT32_MAX ? cursor_u64(&rest) : length);
    size_t size = unit->encoding.address_size;
    const uint8_t set_address[] = {0, (uint8_t)(size + 1), DW_LNE_set_address};
    for (const uint8_t *found;
         cursor_left(&table) &&
         (found = memmem(table.at, cursor_left(&table), set_address, sizeof(set_address)));) {
        cursor_take(&table, (size_t)(found - table.at) + sizeof(set_address));
        uint64_t address = cursor_uint(&table, size);
        if (address)
            vector_push(starts, {address, number});
    }
}

struct candidate {
    struct dwarf_function function;
    bool is_kept, is_taken; /* one that cannot be at the address is taken from the start */
};

typedef VECTOR(struct candidate) candidates;

static void consider(struct dwarf_unit *unit, const struct dwarf_die *die,
                     const struct folded_query *query, candidates *found)
{
    uint64_t start = dwarf_unit_address(unit, dwarf_die_value(die, FIELD_LOW_PC));
    struct dwarf_value high = dwarf_die_value(die, FIELD_HIGH_PC);
    /* A function with a cold part has a list of ranges, whose sizes a linker may wipe. */
    bool has_parts = dwarf_abbrev_has(die->abbrev, FIELD_RANGES);
    bool is_kept = !has_parts && start == query->address;
    bool is_gone = !start || start == DWARF_NO_ADDRESS;
    bool fits =
        has_parts || is_kept || (is_gone && (dwarf_is_address(high) || high.number == query->size));
    struct dwarf_function function = dwarf_function_of(unit, die);
    bool has_symbol = function.name && map_get(query->symbol_names,
                                               hash_bytes(function.name, strlen(function.name)));
    vector_push(found, {function, is_kept, !fits || (has_symbol && !is_kept)});
}

static void find_candidates(struct dwarf_unit *unit, const struct folded_query *query,
                            candidates *found)
{
    struct dwarf_die die;
    if (!dwarf_unit_root(unit, &die))
        return;
    for (struct cursor entries = dwarf_unit_entries(unit, unit->root); cursor_left(&entries);) {
        const struct dwarf_abbrev *abbrev = dwarf_abbrevs_next(unit->abbrevs, &entries);
        if (abbrev && abbrev->tag == DW_TAG_subprogram &&
            (dwarf_abbrev_has(abbrev, FIELD_HIGH_PC) || dwarf_abbrev_has(abbrev, FIELD_RANGES))) {
            dwarf_die_read(&die, abbrev, &entries, unit->encoding);
            if (!entries.failed)
                consider(unit, &die, query, found);
        } else if (abbrev) {
            dwarf_die_skip(abbrev, &entries, unit->encoding);
        }
    }
}

/* A function's first line is at its name or a little below, with no other function between. */
static struct candidate *owner_of(const struct dwarf_sequence *sequence, const candidates *found)
{
    enum { MAX_HEADING_LINES = 6 };
    uint32_t line = 0;
    vector_each(candidate, found)
        if (candidate->function.line <= sequence->opening_line)
            line = MAX(line, candidate->function.line);
    struct candidate *owner = NULL;
    vector_each(candidate, found)
        if (!candidate->is_taken && candidate->function.line == line &&
            (!owner || candidate->is_kept))
            owner = candidate;
    return line && sequence->opening_line - line <= MAX_HEADING_LINES ? owner : NULL;
}

void dwarf_find_folded(struct dwarf_unit *functions, const struct dwarf_lines *lines,
                       const struct folded_query *query, struct folded_functions *folded)
{
    OWNED(vector) candidates found = {0};
    find_candidates(functions, query, &found);
    vector_each(sequence, &lines->sequences) {
        if (sequence->start != query->address)
            continue;
        folded->count++;
        struct candidate *owner = owner_of(sequence, &found);
        if (owner && !owner->is_kept && owner->function.name)
            vector_push(&folded->names, owner->function.name);
        if (owner)
            owner->is_taken = true;
    }
}
