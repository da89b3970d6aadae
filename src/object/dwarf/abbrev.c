#include "object/dwarf/abbrev.h"

#include <dwarf.h>

/* Attributes can take no space, so without a limit one byte of input could cost any time. */
enum { ATTRIBUTE_LIMIT = 128 };

/* Missing from the <dwarf.h> of elfutils 0.188. */
enum { AT_GNU_DISCRIMINATOR = 0x2136 };

static enum dwarf_field field_of(uint64_t attribute)
{
    switch (attribute) {
    case DW_AT_sibling:
        return FIELD_SIBLING;
    case DW_AT_name:
        return FIELD_NAME;
    case DW_AT_linkage_name:
    case DW_AT_MIPS_linkage_name:
        return FIELD_LINKAGE_NAME;
    case DW_AT_abstract_origin:
    case DW_AT_specification:
        return FIELD_ORIGIN;
    case DW_AT_declaration:
        return FIELD_DECLARATION;
    case DW_AT_inline:
        return FIELD_INLINE;
    case DW_AT_decl_file:
        return FIELD_DECL_FILE;
    case DW_AT_decl_line:
        return FIELD_DECL_LINE;
    case DW_AT_call_file:
        return FIELD_CALL_FILE;
    case DW_AT_call_line:
        return FIELD_CALL_LINE;
    case AT_GNU_DISCRIMINATOR:
        return FIELD_DISCRIMINATOR;
    case DW_AT_low_pc:
        return FIELD_LOW_PC;
    case DW_AT_high_pc:
        return FIELD_HIGH_PC;
    case DW_AT_ranges:
        return FIELD_RANGES;
    case DW_AT_language:
        return FIELD_LANGUAGE;
    case DW_AT_stmt_list:
        return FIELD_STMT_LIST;
    case DW_AT_comp_dir:
        return FIELD_COMP_DIR;
    case DW_AT_dwo_name:
    case DW_AT_GNU_dwo_name:
        return FIELD_DWO_NAME;
    case DW_AT_GNU_dwo_id:
        return FIELD_DWO_ID;
    case DW_AT_addr_base:
    case DW_AT_GNU_addr_base:
        return FIELD_ADDR_BASE;
    case DW_AT_str_offsets_base:
        return FIELD_STR_OFFSETS_BASE;
    case DW_AT_rnglists_base:
        return FIELD_RNGLISTS_BASE;
    case DW_AT_GNU_ranges_base:
        return FIELD_GNU_RANGES_BASE;
    case DW_AT_type:
        return FIELD_TYPE;
    case DW_AT_byte_size:
        return FIELD_BYTE_SIZE;
    case DW_AT_bit_size:
        return FIELD_BIT_SIZE;
    case DW_AT_data_bit_offset:
        return FIELD_DATA_BIT_OFFSET;
    case DW_AT_data_member_location:
        return FIELD_MEMBER_LOCATION;
    case DW_AT_count:
        return FIELD_COUNT;
    case DW_AT_upper_bound:
        return FIELD_UPPER_BOUND;
    case DW_AT_location:
        return FIELD_LOCATION;
    case DW_AT_frame_base:
        return FIELD_FRAME_BASE;
    case DW_AT_loclists_base:
        return FIELD_LOCLISTS_BASE;
    default:
        return FIELD_UNUSED;
    }
}

static const struct dwarf_abbrev *parse_abbrev(struct dwarf_abbrevs *table)
{
    struct cursor *cursor = &table->unparsed;
    struct dwarf_attribute attributes[ATTRIBUTE_LIMIT];
    struct dwarf_abbrev head = {.tag = cursor_uleb(cursor)};
    head.has_children = cursor_u8(cursor);
    for (;;) {
        uint64_t name = cursor_uleb(cursor), form = cursor_uleb(cursor);
        if (cursor->failed || head.attribute_count == ATTRIBUTE_LIMIT)
            return NULL;
        if (!name && !form)
            break;
        struct dwarf_attribute attribute = {
            .form = form,
            .field = field_of(name),
            .size = dwarf_form_size(form, table->encoding),
            .constant = form == DW_FORM_implicit_const ? cursor_sleb(cursor) : 1,
        };
        bool varies = head.size == DWARF_SIZE_VARIES || attribute.size == DWARF_SIZE_VARIES;
        head.size = varies ? DWARF_SIZE_VARIES : head.size + attribute.size;
        head.fields |= UINT64_C(1) << attribute.field;
        attributes[head.attribute_count++] = attribute;
    }
    size_t size = head.attribute_count * sizeof(attributes[0]);
    struct dwarf_abbrev *abbrev = arena_alloc(table->arena, sizeof(head) + size);
    *abbrev = head;
    memcpy(abbrev->attributes, attributes, size);
    return abbrev;
}

const struct dwarf_abbrev *dwarf_abbrevs_search(struct dwarf_abbrevs *table, uint64_t code)
{
    uint32_t number = map_get(&table->others_by_code, code);
    if (number)
        return table->parsed.items[number - 1];
    while (!table->unparsed.failed) {
        uint64_t next_code = cursor_uleb(&table->unparsed);
        const struct dwarf_abbrev *abbrev = next_code ? parse_abbrev(table) : NULL;
        if (!abbrev) {
            cursor_fail(&table->unparsed);
            return NULL;
        }
        vector_push(&table->parsed, abbrev);
        if (next_code == table->parsed.count && !table->others_by_code.count)
            table->numbered_in_order++;
        else
            *map_slot(&table->others_by_code, next_code) = table->parsed.count;
        if (next_code == code)
            return abbrev;
    }
    return NULL;
}

void dwarf_abbrevs_finish(struct dwarf_abbrevs *table)
{
    dwarf_abbrevs_search(table, 0); /* no entry has this code */
}

void dwarf_abbrevs_cleanup(struct dwarf_abbrevs *table)
{
    vector_free(&table->parsed);
    map_cleanup(&table->others_by_code);
}

static inline void skip_value(const struct dwarf_attribute *attribute, struct cursor *entries,
                              struct dwarf_encoding encoding)
{
    if (attribute->size == DWARF_SIZE_VARIES)
        dwarf_form_read(entries, attribute->form, encoding);
    else
        cursor_take(entries, (uint64_t)attribute->size);
}

void dwarf_die_read(struct dwarf_die *die, const struct dwarf_abbrev *abbrev,
                    struct cursor *entries, struct dwarf_encoding encoding)
{
    die->abbrev = abbrev;
    for (size_t i = 0; i < abbrev->attribute_count; i++) {
        const struct dwarf_attribute *attribute = &abbrev->attributes[i];
        if (attribute->field == FIELD_UNUSED)
            skip_value(attribute, entries, encoding);
        else if (attribute->size == 0)
            die->values[attribute->field] =
                (struct dwarf_value){.form = attribute->form, .number = attribute->constant};
        else if (attribute->size == 1 || attribute->size == 4)
            die->values[attribute->field] = (struct dwarf_value){
                .form = attribute->form,
                .number = attribute->size == 1 ? cursor_u8(entries) : cursor_u32(entries)};
        else
            die->values[attribute->field] = dwarf_form_read(entries, attribute->form, encoding);
    }
}

void dwarf_die_skip(const struct dwarf_abbrev *abbrev, struct cursor *entries,
                    struct dwarf_encoding encoding)
{
    if (abbrev->size != DWARF_SIZE_VARIES)
        cursor_take(entries, (uint64_t)abbrev->size);
    else
        for (size_t i = 0; i < abbrev->attribute_count; i++)
            skip_value(&abbrev->attributes[i], entries, encoding);
}
