#include "object/elf/cfi.h"

#include <dwarf.h>

struct indexed_entry {
    uint64_t start, offset;
};

struct cfi {
    struct bytes frames;
    uint64_t frames_address;
    bool is_eh_frame, big_endian;
    uint8_t address_size;
    struct bytes search_table; /* the linker's sorted pairs of 32-bit offsets from `table_base` */
    uint64_t table_base;
    VECTOR(struct indexed_entry) index; /* ours, where the linker made none */
};

/* `field_address` is where the pointer itself is loaded. */
static uint64_t read_pointer(const struct cfi *cfi, struct cursor *cursor, uint8_t encoding,
                             uint64_t field_address)
{
    uint64_t value = 0;
    switch (encoding & 0x0f) {
    case DW_EH_PE_absptr:
        value = cursor_uint(cursor, cfi->address_size);
        break;
    case DW_EH_PE_uleb128:
        value = cursor_uleb(cursor);
        break;
    case DW_EH_PE_sleb128:
        value = cursor_sleb(cursor);
        break;
    case DW_EH_PE_udata2:
        value = cursor_u16(cursor);
        break;
    case DW_EH_PE_sdata2:
        value = (uint64_t)(int16_t)cursor_u16(cursor);
        break;
    case DW_EH_PE_udata4:
        value = cursor_u32(cursor);
        break;
    case DW_EH_PE_sdata4:
        value = (uint64_t)(int32_t)cursor_u32(cursor);
        break;
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        value = cursor_u64(cursor);
        break;
    default:
        cursor_fail(cursor);
    }
    if ((encoding & 0x70) == DW_EH_PE_pcrel)
        return value + field_address;
    if (encoding & 0x70)
        cursor_fail(cursor);
    return value;
}

struct cfi_entry {
    struct cursor body;
    uint64_t common_offset; /* UINT64_MAX in a common entry itself */
    uint64_t next_offset;
};

static bool read_entry(const struct cfi *cfi, uint64_t offset, struct cfi_entry *entry)
{
    struct cursor cursor = cursor_from(cfi->frames, offset, cfi->big_endian);
    uint64_t length = cursor_u32(&cursor);
    bool is_wide = length == UINT32_MAX;
    entry->body = cursor_split(&cursor, is_wide ? cursor_u64(&cursor) : length);
    if (cursor.failed)
        return false;
    entry->next_offset = (uint64_t)(cursor.at - cfi->frames.data);
    uint64_t id_offset = entry->next_offset - cursor_left(&entry->body);
    uint64_t id = cursor_uint(&entry->body, is_wide && !cfi->is_eh_frame ? 8 : 4);
    if (cfi->is_eh_frame)
        entry->common_offset = id ? id_offset - id : UINT64_MAX;
    else
        entry->common_offset = id == UINT32_MAX || !length ? UINT64_MAX : id;
    return length || !cfi->is_eh_frame;
}

struct augmentation {
    uint8_t pointer_encoding;
    bool has_data;
};

static bool read_common_entry(const struct cfi *cfi, uint64_t offset,
                              struct frame_description *description,
                              struct augmentation *augmentation)
{
    struct cfi_entry entry;
    if (!read_entry(cfi, offset, &entry) || entry.common_offset != UINT64_MAX)
        return false;
    struct cursor *body = &entry.body;
    uint8_t version = cursor_u8(body);
    const char *letters = cursor_string(body);
    cursor_take(body, version >= 4 ? 2 : 0);
    description->code_alignment = cursor_uleb(body);
    description->data_alignment = cursor_sleb(body);
    description->return_register = version == 1 ? cursor_u8(body) : cursor_uleb(body);
    description->is_signal_frame = strchr(letters, 'S');
    *augmentation = (struct augmentation){DW_EH_PE_absptr, letters[0] == 'z'};
    struct cursor data = cursor_split(body, augmentation->has_data ? cursor_uleb(body) : 0);
    for (; *letters; letters++) {
        if (*letters == 'R')
            augmentation->pointer_encoding = cursor_u8(&data);
        else if (*letters == 'L')
            cursor_u8(&data);
        else if (*letters == 'P')
            read_pointer(cfi, &data, cursor_u8(&data) & 0x0f, 0);
    }
    description->initial_instructions = *body;
    return !body->failed && !data.failed;
}

static bool read_description(const struct cfi *cfi, struct cfi_entry entry,
                             struct frame_description *description)
{
    struct augmentation augmentation;
    if (entry.common_offset == UINT64_MAX ||
        !read_common_entry(cfi, entry.common_offset, description, &augmentation))
        return false;
    struct cursor *body = &entry.body;
    uint64_t field_address = cfi->frames_address + entry.next_offset - cursor_left(body);
    description->start = read_pointer(cfi, body, augmentation.pointer_encoding, field_address);
    description->end =
        description->start + read_pointer(cfi, body, augmentation.pointer_encoding & 0x0f, 0);
    cursor_take(body, augmentation.has_data ? cursor_uleb(body) : 0);
    description->instructions = *body;
    return !body->failed;
}

DEFINE_ORDER(by_start, struct indexed_entry, start)

static void build_index(struct cfi *cfi, const struct elf_file *file)
{
    struct cfi_entry entry;
    for (uint64_t offset = 0; read_entry(cfi, offset, &entry); offset = entry.next_offset) {
        struct frame_description description;
        /* Functions that the linker dropped keep their entries, at or near address 0. */
        if (read_description(cfi, entry, &description) && description.start < description.end &&
            elf_file_is_code(file, description.start))
            vector_push(&cfi->index, {description.start, offset});
    }
    vector_sort(&cfi->index, by_start);
}

static void use_linker_table(struct cfi *cfi, const struct elf_file *file, uint64_t address)
{
    struct cursor header = cursor_over(elf_file_bytes_at(file, address), file->big_endian);
    uint8_t version = cursor_u8(&header), frames_encoding = cursor_u8(&header);
    uint8_t count_encoding = cursor_u8(&header), table_encoding = cursor_u8(&header);
    uint64_t frames_address = read_pointer(cfi, &header, frames_encoding, address + 4);
    if (header.failed || version != 1)
        return;
    if (!cfi->frames.size) {
        cfi->frames = elf_file_bytes_at(file, frames_address);
        cfi->frames_address = frames_address;
    }
    if (table_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4) &&
        count_encoding == DW_EH_PE_udata4) {
        cfi->search_table = cursor_bytes(&header, UINT64_C(8) * cursor_u32(&header));
        cfi->table_base = address;
    }
}

static struct cfi *cfi_new(const struct elf_file *file, bool is_eh_frame)
{
    if (!file || (is_eh_frame && file->type == ET_REL))
        return NULL;
    struct elf_section *section =
        elf_file_section(file, is_eh_frame ? ".eh_frame" : ".debug_frame");
    struct cfi cfi = {
        .frames = elf_section_content(file, section),
        .frames_address = section ? section->header.sh_addr : 0,
        .is_eh_frame = is_eh_frame,
        .big_endian = file->big_endian,
        .address_size = file->is_64bit ? 8 : 4,
    };
    vector_each(segment, &file->segments)
        if (is_eh_frame && segment->p_type == PT_GNU_EH_FRAME && segment->p_filesz)
            use_linker_table(&cfi, file, segment->p_vaddr);
    if (!cfi.frames.size)
        return NULL;
    if (!cfi.search_table.size)
        build_index(&cfi, file);
    return xmemdup(&cfi, sizeof(cfi));
}

struct cfi *cfi_from_eh_frame(const struct elf_file *file)
{
    return cfi_new(file, true);
}

struct cfi *cfi_from_debug_frame(const struct elf_file *file)
{
    return cfi_new(file, false);
}

void cfi_free(struct cfi *cfi)
{
    if (cfi)
        vector_free(&cfi->index);
    free(cfi);
}

static uint64_t table_address(const struct cfi *cfi, size_t field)
{
    struct cursor cursor = cursor_from(cfi->search_table, 4 * field, cfi->big_endian);
    return cfi->table_base + (uint64_t)(int32_t)cursor_u32(&cursor);
}

/* The offset of the last entry that starts at or before the address, or UINT64_MAX. */
static uint64_t search(const struct cfi *cfi, uint64_t address)
{
    if (!cfi->search_table.size) {
        size_t rank = vector_rank(&cfi->index, start, address);
        return rank ? cfi->index.items[rank - 1].offset : UINT64_MAX;
    }
    size_t low = 0, high = cfi->search_table.size / 8;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (table_address(cfi, 2 * middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? table_address(cfi, 2 * low - 1) - cfi->frames_address : UINT64_MAX;
}

bool cfi_find(const struct cfi *cfi, uint64_t address, struct frame_description *description)
{
    struct cfi_entry entry;
    return cfi && read_entry(cfi, search(cfi, address), &entry) &&
           read_description(cfi, entry, description) && description->start <= address &&
           address < description->end;
}
