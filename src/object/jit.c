#include "object/jit.h"

#include "base/lines.h"
#include "base/map.h"
#include "base/text.h"

enum {
    JITDUMP_MAGIC = 0x4a695444,
    JITDUMP_USES_CPU_CLOCK = 1,
    CODE_LOAD = 0,
    CODE_MOVE = 1,
    CODE_DEBUG_INFO = 2,
    RECORD_PREFIX_SIZE = 8,
    /* perf puts JIT code behind an ELF header, and V8 shifts its line addresses to suit. */
    V8_LINE_SHIFT = 0x40,
};

void jit_read_perf_map(struct name_table *table, struct bytes text)
{
    struct cursor file = cursor_over(text, false);
    for (struct line line; line_next(&file, &line);) {
        uint64_t start = line_hex(&line.text), size = line_hex(&line.text);
        if (line.text.failed || !cursor_left(&line.text))
            continue;
        OWNED(free) char *name = xstrndup((const char *)line.text.at, cursor_left(&line.text));
        name_table_add(table, start, start + size, 0,
                       &(struct function){.start = start, .name = name});
    }
}

struct dump_reader {
    struct name_table *table;
    struct cursor lines;      /* come just before the code that they describe */
    struct map range_numbers; /* by code index */
    bool is_v8;
};

/* V8 sometimes writes freed memory in place of a name. */
static bool is_file_name(const char *name)
{
    OWNED(free) char *printable = name ? text_printable(name) : NULL;
    return printable && text_equal(printable, name) && *name;
}

static void add_lines(struct dump_reader *reader, uint64_t start, uint64_t end)
{
    struct cursor lines = reader->lines;
    if (cursor_u64(&lines) != start)
        return;
    const char *file = NULL;
    uint64_t previous = start;
    for (uint64_t left = cursor_u64(&lines); left; left--) {
        uint64_t address = cursor_u64(&lines) - (reader->is_v8 ? V8_LINE_SHIFT : 0);
        struct source_frame frame = {.line = cursor_u32(&lines)};
        cursor_u32(&lines);
        const char *name = cursor_string(&lines);
        frame.file = file = text_equal(name, "\xff") ? file : name; /* 0xff: as before */
        if (lines.failed)
            return;
        if (address >= previous && address < end)
            name_table_add_site(reader->table, previous = address, &frame, is_file_name(file));
    }
}

static void read_record(struct dump_reader *reader, uint32_t type, struct cursor body,
                        uint64_t since)
{
    if (type == CODE_DEBUG_INFO)
        reader->lines = body;
    if (type != CODE_LOAD && type != CODE_MOVE)
        return;
    cursor_take(&body, type == CODE_MOVE ? 24 : 16);
    uint64_t start = cursor_u64(&body), size = cursor_u64(&body), index = cursor_u64(&body);
    struct name_table *table = reader->table;
    uint32_t moved = map_get(&reader->range_numbers, index);
    const char *name = type == CODE_LOAD ? cursor_string(&body)
                       : moved           ? table->ranges.items[moved - 1].function.name
                                         : NULL;
    if (body.failed || !name)
        return;
    name_table_add(table, start, start + size, since,
                   &(struct function){.start = start, .name = name});
    *map_slot(&reader->range_numbers, index) = (uint32_t)table->ranges.count;
    if (type == CODE_LOAD)
        add_lines(reader, start, start + size);
    reader->lines = cursor_over((struct bytes){0}, false);
}

struct error *jit_read_dump(struct name_table *table, struct bytes dump, bool use_times)
{
    struct cursor file = cursor_over(dump, false);
    uint32_t magic = cursor_u32(&file);
    file.big_endian = magic != JITDUMP_MAGIC;
    cursor_u32(&file);
    uint32_t header_size = cursor_u32(&file), padding;
    cursor_u32(&file);
    padding = cursor_u32(&file);
    cursor_take(&file, 12);
    use_times &= !(cursor_u64(&file) & JITDUMP_USES_CPU_CLOCK);
    if (file.failed || (file.big_endian && __builtin_bswap32(magic) != JITDUMP_MAGIC))
        return error_new(ERROR_CORRUPT, "not a jitdump file");

    /* V8 fills the header's padding with this. */
    struct dump_reader reader = {table, cursor_over((struct bytes){0}, false),
                                 .is_v8 = padding == 0xdeadbeef};
    for (file = cursor_from(dump, header_size, file.big_endian); cursor_left(&file);) {
        uint32_t type = cursor_u32(&file);
        struct cursor body = cursor_split(&file, (uint64_t)cursor_u32(&file) - RECORD_PREFIX_SIZE);
        uint64_t time = cursor_u64(&body);
        read_record(&reader, type, body, use_times ? time : 0);
    }
    map_cleanup(&reader.range_numbers);
    return NULL;
}
