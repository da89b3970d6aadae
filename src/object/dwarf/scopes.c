#include "object/dwarf/scopes.h"

#include "object/dwarf/names.h"
#include "object/dwarf/ranges.h"

#include <dwarf.h>

struct scope_reader {
    struct dwarf_scopes *scopes;
    const struct dwarf_lines *lines;
    struct cursor entries;
    dwarf_spans spans;
    dwarf_spans first_spans; /* of each function: the one that it is entered by */
    /* Entries can share a range list, so damaged ones could multiply it without bound. */
    int64_t list_items_left;
};

/* Returns the scope's number, or 0 for a function without code. */
static uint32_t add_scope(struct scope_reader *reader, const struct dwarf_abbrev *abbrev,
                          struct dwarf_scope scope)
{
    struct dwarf_scopes *scopes = reader->scopes;
    struct dwarf_die die;
    dwarf_die_read(&die, abbrev, &reader->entries, scopes->unit->encoding);
    if (reader->entries.failed)
        return 0;
    uint32_t number = scopes->all.count + 1;
    size_t first_span = reader->spans.count;
    reader->list_items_left -=
        (int64_t)dwarf_ranges_read(scopes->unit, &die, number, &reader->spans);
    if (reader->list_items_left < 0)
        cursor_fail(&reader->entries);
    if (!scope.caller) {
        if (reader->spans.count == first_span)
            return 0;
        vector_push(&reader->first_spans, reader->spans.items[first_span]);
    }
    vector_push(&scopes->all, scope);
    return number;
}

/* Not so classes and abstract functions: lambdas and methods with code are found inside them. */
static bool never_holds_code(const struct dwarf_abbrev *abbrev)
{
    return abbrev->tag == DW_TAG_enumeration_type || abbrev->tag == DW_TAG_subroutine_type ||
           abbrev->tag == DW_TAG_array_type || abbrev->tag == DW_TAG_call_site ||
           abbrev->tag == DW_TAG_GNU_call_site;
}

/* Finishes the entry, and returns whether its children could be stepped over too. */
static bool skip_to_sibling(struct scope_reader *reader, const struct dwarf_abbrev *abbrev)
{
    const struct dwarf_unit *unit = reader->scopes->unit;
    struct dwarf_die die;
    dwarf_die_read(&die, abbrev, &reader->entries, unit->encoding);
    struct dwarf_value sibling = dwarf_die_value(&die, FIELD_SIBLING);
    if (sibling.form == DW_FORM_ref_addr)
        return false;
    uint64_t distance = unit->offset + sibling.number - dwarf_unit_position(unit, &reader->entries);
    return distance <= cursor_left(&reader->entries) && cursor_take(&reader->entries, distance);
}

static void read_entries(struct scope_reader *reader)
{
    const struct dwarf_unit *unit = reader->scopes->unit;
    struct cursor *entries = &reader->entries;
    OWNED(vector) u32_vector outer_scopes = {0};
    uint32_t current = 0;
    while (cursor_left(entries)) {
        uint32_t entry = dwarf_unit_position(unit, entries) - unit->offset;
        const struct dwarf_abbrev *abbrev = dwarf_abbrevs_next(unit->abbrevs, entries);
        if (!abbrev) {
            current = outer_scopes.count ? outer_scopes.items[--outer_scopes.count] : 0;
            continue;
        }
        uint32_t inner = abbrev->tag == DW_TAG_subprogram ? 0 : current;
        /* Calls inlined into a removed function go with it, wherever their addresses point. */
        if ((abbrev->tag == DW_TAG_subprogram && dwarf_has_ranges(abbrev)) ||
            (abbrev->tag == DW_TAG_inlined_subroutine && current))
            inner = add_scope(reader, abbrev, (struct dwarf_scope){entry, inner});
        else if (!dwarf_abbrev_has(abbrev, FIELD_SIBLING) || !never_holds_code(abbrev))
            dwarf_die_skip(abbrev, entries, unit->encoding);
        else if (skip_to_sibling(reader, abbrev))
            continue;
        if (abbrev->has_children) {
            vector_push(&outer_scopes, current);
            current = inner;
        }
    }
}

/* How badly the line table, at a function's start, agrees with where the function is declared. */
static uint64_t misfit(const struct scope_reader *reader, uint32_t number)
{
    const struct dwarf_span *function =
        &reader->first_spans.items[vector_rank(&reader->first_spans, owner, number) - 1];
    const struct dwarf_scopes *scopes = reader->scopes;
    const struct dwarf_sequence *sequence = dwarf_lines_sequence(reader->lines, function->start);
    struct dwarf_die die;
    if (!sequence || function->end > sequence->end ||
        !dwarf_scopes_die(scopes, dwarf_scopes_get(scopes, number), &die))
        return UINT64_MAX;
    bool opens_sequence = sequence->start == function->start;
    uint32_t declared = dwarf_function_of(scopes->unit, &die).line;
    uint32_t found = opens_sequence ? sequence->opening_line
                                    : dwarf_lines_row(reader->lines, function->start)->line;
    return pair_key(!opens_sequence, found - declared);
}

/*
 * Functions overlap when the linker folded them, or when gold left a removed one at its offset in
 * its section. Only the one that the line table describes stays, with the calls inlined into it.
 */
static bool drop_rival_functions(struct scope_reader *reader)
{
    const struct dwarf_scopes *scopes = reader->scopes;
    OWNED(free) bool *is_dropped = xcalloc(scopes->all.count + 1, sizeof(bool));
    const struct dwarf_span *holder = NULL;
    dwarf_spans_sort(&reader->spans);
    vector_each(function, &reader->spans) {
        if (dwarf_scopes_get(scopes, function->owner)->caller || is_dropped[function->owner])
            continue;
        if (holder && holder->owner != function->owner && function->start < holder->end) {
            if (scopes->unit->file->context->is_shared)
                return false;
            bool holder_stays = misfit(reader, holder->owner) < misfit(reader, function->owner);
            is_dropped[(holder_stays ? function : holder)->owner] = true;
            if (holder_stays)
                continue;
        }
        holder = function;
    }
    for (size_t i = 0; i < scopes->all.count; i++)
        is_dropped[i + 1] |= is_dropped[scopes->all.items[i].caller];
    size_t kept = 0;
    vector_each(span, &reader->spans)
        if (!is_dropped[span->owner])
            reader->spans.items[kept++] = *span;
    reader->spans.count = kept;
    return true;
}

void dwarf_scopes_prepare(struct dwarf_unit *unit)
{
    if (!dwarf_unit_open(unit))
        return;
    dwarf_abbrevs_finish(unit->abbrevs);
    enum dwarf_section lists = unit->encoding.version >= 5 ? DEBUG_RNGLISTS : DEBUG_RANGES;
    struct dwarf_file *linked = (unit->skeleton ?: unit)->file;
    dwarf_file_section(unit->file, lists);
    dwarf_file_section(linked, lists);
    dwarf_file_section(linked, DEBUG_ADDR);
}

bool dwarf_scopes_read(struct dwarf_scopes *scopes, struct dwarf_unit *unit,
                       const struct dwarf_lines *lines)
{
    enum { LIST_ITEMS_PER_BYTE = 4, LIST_ITEMS_FOR_ANY_UNIT = 1 << 16 };
    uint64_t size = unit->end - unit->offset;
    scopes->unit = unit;
    if (!dwarf_unit_open(unit))
        return true;
    struct scope_reader reader = {
        .scopes = scopes,
        .lines = lines,
        .entries = dwarf_unit_entries(unit, size <= UINT32_MAX ? unit->root : UINT64_MAX),
        .list_items_left = LIST_ITEMS_FOR_ANY_UNIT + LIST_ITEMS_PER_BYTE * (int64_t)size,
    };
    read_entries(&reader);
    bool is_done = true;
    if (reader.entries.failed) {
        /* With calls missing, an inlined line would be shown under its caller's name. */
        dwarf_file_damaged(unit->file, DEBUG_INFO, unit->offset);
    } else if (!drop_rival_functions(&reader)) {
        dwarf_scopes_cleanup(scopes);
        is_done = false;
    } else {
        scopes->innermost_numbers = dwarf_spans_flatten(&reader.spans, HIGHEST_OWNER_WINS);
        dwarf_table_trim(&scopes->all);
    }
    vector_free(&reader.spans);
    vector_free(&reader.first_spans);
    return is_done;
}

void dwarf_scopes_cleanup(struct dwarf_scopes *scopes)
{
    vector_free(&scopes->all);
    vector_free(&scopes->innermost_numbers);
}
