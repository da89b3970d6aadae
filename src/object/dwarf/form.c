#include "object/dwarf/form.h"

#include <dwarf.h>

int dwarf_form_size(uint16_t form, struct dwarf_encoding encoding)
{
    switch (form) {
    case DW_FORM_flag_present:
    case DW_FORM_implicit_const:
        return 0;
    case DW_FORM_data1:
    case DW_FORM_ref1:
    case DW_FORM_flag:
    case DW_FORM_strx1:
    case DW_FORM_addrx1:
        return 1;
    case DW_FORM_data2:
    case DW_FORM_ref2:
    case DW_FORM_strx2:
    case DW_FORM_addrx2:
        return 2;
    case DW_FORM_strx3:
    case DW_FORM_addrx3:
        return 3;
    case DW_FORM_data4:
    case DW_FORM_ref4:
    case DW_FORM_ref_sup4:
    case DW_FORM_strx4:
    case DW_FORM_addrx4:
        return 4;
    case DW_FORM_data8:
    case DW_FORM_ref8:
    case DW_FORM_ref_sig8:
    case DW_FORM_ref_sup8:
        return 8;
    case DW_FORM_data16:
        return 16;
    case DW_FORM_addr:
        return encoding.address_size;
    case DW_FORM_ref_addr:
        return encoding.version == 2 ? encoding.address_size : encoding.offset_size;
    case DW_FORM_strp:
    case DW_FORM_line_strp:
    case DW_FORM_strp_sup:
    case DW_FORM_sec_offset:
    case DW_FORM_GNU_ref_alt:
    case DW_FORM_GNU_strp_alt:
        return encoding.offset_size;
    default:
        return DWARF_SIZE_VARIES;
    }
}

struct dwarf_value dwarf_form_read(struct cursor *cursor, uint16_t form,
                                   struct dwarf_encoding encoding)
{
    struct dwarf_value value = {.form = form == DW_FORM_indirect ? cursor_uleb(cursor) : form};
    switch (value.form) {
    case DW_FORM_flag_present:
    case DW_FORM_implicit_const:
        value.number = 1;
        break;
    case DW_FORM_udata:
    case DW_FORM_ref_udata:
    case DW_FORM_strx:
    case DW_FORM_addrx:
    case DW_FORM_loclistx:
    case DW_FORM_rnglistx:
    case DW_FORM_GNU_addr_index:
    case DW_FORM_GNU_str_index:
        value.number = cursor_uleb(cursor);
        break;
    case DW_FORM_sdata:
        value.number = cursor_sleb(cursor);
        break;
    case DW_FORM_string:
        value.data = (const uint8_t *)cursor_string(cursor);
        break;
    case DW_FORM_data16:
        value.data = cursor_take(cursor, 16);
        break;
    case DW_FORM_block:
        cursor_take(cursor, cursor_uleb(cursor));
        break;
    case DW_FORM_exprloc:
        value.data = cursor->at;
        cursor_take(cursor, cursor_uleb(cursor));
        break;
    case DW_FORM_block1:
        cursor_take(cursor, cursor_u8(cursor));
        break;
    case DW_FORM_block2:
        cursor_take(cursor, cursor_u16(cursor));
        break;
    case DW_FORM_block4:
        cursor_take(cursor, cursor_u32(cursor));
        break;
    default:
        value.number = cursor_uint(cursor, (size_t)dwarf_form_size(value.form, encoding));
    }
    return value;
}

struct cursor dwarf_take_contribution(struct cursor *cursor, uint8_t *offset_size)
{
    uint64_t length = cursor_u32(cursor);
    *offset_size = length == UINT32_MAX ? 8 : 4;
    return cursor_split(cursor, length == UINT32_MAX ? cursor_u64(cursor) : length);
}
