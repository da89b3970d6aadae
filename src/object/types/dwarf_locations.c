#include "object/types/dwarf_locations.h"

#include "object/dwarf/ranges.h"

#include <dwarf.h>

/* Entries can share a list, so damaged ones could multiply it without bound. */
enum { VARIABLE_LIMIT = 1 << 18 };

struct scope {
    dwarf_spans spans;
    unsigned nearness;
};

struct location_reader {
    struct function_pointers *pointers;
    const struct dwarf_unit *unit;
    bool has_frame_base;
    struct value_place frame_base;
    struct pointer_variable variable; /* the one being read */
};

static bool read_place(const struct location_reader *reader, struct cursor expression,
                       struct value_place *place)
{
    uint8_t operation = cursor_u8(&expression);
    if (operation >= DW_OP_reg0 && operation <= DW_OP_reg31)
        *place = (struct value_place){.base = operation - DW_OP_reg0};
    else if (operation == DW_OP_call_frame_cfa)
        *place = (struct value_place){.base = FRAME_ADDRESS};
    else if (operation >= DW_OP_breg0 && operation <= DW_OP_breg31)
        *place = (struct value_place){operation - DW_OP_breg0, true, cursor_sleb(&expression)};
    else if (operation == DW_OP_fbreg && reader->has_frame_base)
        *place = (struct value_place){reader->frame_base.base, true,
                                      reader->frame_base.offset + cursor_sleb(&expression)};
    else
        return false;
    if (place->is_in_memory && cursor_left(&expression)) {
        place->is_in_memory = false;
        if (cursor_u8(&expression) != DW_OP_stack_value)
            return false;
    }
    return !cursor_left(&expression) && !expression.failed;
}

static void add(struct location_reader *reader, uint64_t start, uint64_t end,
                struct cursor expression)
{
    struct pointer_variable variable = reader->variable;
    variable.start = start;
    variable.end = end;
    if (start < end && read_place(reader, expression, &variable.place))
        vector_push(&reader->pointers->variables, variable);
}

static void read_old_list(struct location_reader *reader, uint64_t offset)
{
    const struct dwarf_unit *unit = reader->unit;
    struct cursor items = dwarf_file_cursor(unit->file, DEBUG_LOC, offset);
    for (uint64_t base = unit->base_address;;) {
        uint64_t start = cursor_u64(&items), end = cursor_u64(&items);
        if (!start && !end)
            return;
        if (start == UINT64_MAX)
            base = end;
        else
            add(reader, base + start, base + end, cursor_split(&items, cursor_u16(&items)));
    }
}

static void read_list(struct location_reader *reader, struct dwarf_value list)
{
    const struct dwarf_unit *unit = reader->unit;
    uint64_t base = (unit->skeleton ?: unit)->base_address;
    struct cursor items = dwarf_file_cursor(unit->file, DEBUG_LOCLISTS,
                                            dwarf_list_offset(unit, DEBUG_LOCLISTS, list));
    for (uint8_t kind; (kind = cursor_u8(&items)) != DW_LLE_end_of_list;) {
        uint64_t start, end;
        if (kind == DW_LLE_offset_pair)
            start = base + cursor_uleb(&items);
        else if (kind >= DW_LLE_base_addressx && kind <= DW_LLE_startx_length)
            start = dwarf_unit_indexed_address(unit, cursor_uleb(&items));
        else if (kind >= DW_LLE_base_address && kind <= DW_LLE_start_length)
            start = cursor_u64(&items);
        else
            return;
        if (kind == DW_LLE_base_address || kind == DW_LLE_base_addressx) {
            base = start;
            continue;
        }
        if (kind == DW_LLE_start_end)
            end = cursor_u64(&items);
        else if (kind == DW_LLE_startx_endx)
            end = dwarf_unit_indexed_address(unit, cursor_uleb(&items));
        else
            end = (kind == DW_LLE_offset_pair ? base : start) + cursor_uleb(&items);
        add(reader, start, end, cursor_split(&items, cursor_uleb(&items)));
    }
}

static struct cursor expression_of(const struct dwarf_unit *unit, struct dwarf_value value)
{
    struct cursor rest = dwarf_unit_entries(unit, unit->root);
    rest.at = value.data;
    return cursor_split(&rest, cursor_uleb(&rest));
}

static void read_variable(struct location_reader *reader, const struct dwarf_walk *walk,
                          const struct scope *scope)
{
    struct dwarf_value location = dwarf_die_value(&walk->die, FIELD_LOCATION);
    reader->variable = (struct pointer_variable){
        .variable = walk->entry,
        .target = dwarf_type_target(dwarf_entry_type(walk->entry)),
        .nearness = scope->nearness,
    };
    if (!reader->variable.target.unit)
        return;
    if (location.form == DW_FORM_exprloc)
        vector_each(span, &scope->spans)
            add(reader, span->start, span->end, expression_of(reader->unit, location));
    else if (location.form != DW_FORM_sec_offset && location.form != DW_FORM_loclistx)
        return;
    else if (reader->unit->encoding.version >= 5)
        read_list(reader, location);
    else if (!reader->unit->skeleton) /* those have a format of their own */
        read_old_list(reader, location.number);
}

static void enter_scope(struct scope *scope, const struct dwarf_unit *unit,
                        const struct dwarf_die *die, uint64_t address, unsigned depth)
{
    scope->spans.count = scope->nearness = 0;
    if (dwarf_has_ranges(die->abbrev))
        dwarf_ranges_read(unit, die, 1, &scope->spans);
    vector_each(span, &scope->spans)
        if (span->start <= address && address < span->end)
            scope->nearness = depth + 1;
}

void function_pointers_read(struct function_pointers *pointers, struct dwarf_entry function,
                            uint64_t address)
{
    const struct dwarf_unit *unit = function.unit;
    struct location_reader reader = {.pointers = pointers, .unit = unit};
    struct dwarf_die die;
    if (unit->encoding.address_size != sizeof(uint64_t) ||
        !dwarf_unit_die(unit, function.offset, &die))
        return;
    struct dwarf_value frame_base = dwarf_die_value(&die, FIELD_FRAME_BASE);
    reader.has_frame_base =
        frame_base.form == DW_FORM_exprloc &&
        read_place(&reader, expression_of(unit, frame_base), &reader.frame_base);
    VECTOR(struct scope) scopes = {0};
    enter_scope(vector_at(&scopes, 0), unit, &die, address, 0);
    for (struct dwarf_walk walk = dwarf_walk_below(function);
         pointers->variables.count < VARIABLE_LIMIT && dwarf_walk_next(&walk);) {
        const struct dwarf_abbrev *abbrev = walk.die.abbrev;
        if (abbrev->has_children)
            enter_scope(vector_at(&scopes, walk.depth), unit, &walk.die, address, walk.depth);
        if (abbrev->tag == DW_TAG_variable || abbrev->tag == DW_TAG_formal_parameter)
            read_variable(&reader, &walk, &scopes.items[walk.depth - 1]);
        else if (abbrev->tag == DW_TAG_inlined_subroutine)
            vector_push(&pointers->casts, {dwarf_type_target(dwarf_entry_type(walk.entry)),
                                           dwarf_die_number(&walk.die, FIELD_CALL_LINE)});
    }
    vector_each(scope, &scopes)
        vector_free(&scope->spans);
    vector_free(&scopes);
}

void function_pointers_cleanup(struct function_pointers *pointers)
{
    vector_free(&pointers->variables);
    vector_free(&pointers->casts);
}
