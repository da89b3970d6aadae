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

bool jit_read_perf_map(struct name_table *table, struct bytes text)
{
    struct cursor file = cursor_over(text, false);
    bool is_whole = true;
    for (struct line line; line_next(&file, &line);) {
        is_whole &= !line.is_too_long;
        uint64_t start = line_hex(&line.text), size = line_hex(&line.text);
        if (line.text.failed || !cursor_left(&line.text))
            continue;
        OWNED(free) char *name = xstrndup((const char *)line.text.at, cursor_left(&line.text));
        name_table_add(table, start, start + size, 0,
                       &(struct function_entry){.start = start, .name = name});
    }
    return is_whole;
}

struct dump_reader {
    struct name_table *table;
    struct cursor lines;      /* come just before the code that they describe */
    struct map range_numbers; /* by code index */
    bool is_v8;
};

static bool is_printable(const char *text)
{
    OWNED(free) char *printable = text_printable(text);
    return *text && text_equal(printable, text);
}

/* Of "NAME FILE:LINE:COLUMN". Node 18 gives no column. */
static const char *end_of_file_name(const char *function)
{
    const char *end = function + strlen(function);
    for (int numbers = 0; numbers < 2; numbers++) {
        const char *colon = memrchr(function, ':', (size_t)(end - function));
        if (colon && colon + 1 + strspn(colon + 1, "0123456789") == end)
            end = colon;
    }
    return end;
}

/*
 * V8 may free a file's name before it writes it, which spoils the first bytes but keeps the length.
 * The function's name still has it. To be freed; NULL if it does not fit.
 */
static char *take_spoilt_file_name(struct cursor *lines, const char *function)
{
    enum { SPOILT_BYTES = 16 };
    const char *end = end_of_file_name(function);
    for (const char *file = function; file < end; file++) {
        size_t length = (size_t)(end - file), spoilt = MIN(length, SPOILT_BYTES);
        if (file > function && file[-1] == ' ' && length < cursor_left(lines) &&
            !lines->at[length] && memcmp(lines->at + spoilt, file + spoilt, length - spoilt) == 0 &&
            (length > SPOILT_BYTES + 3 || !is_printable((const char *)lines->at))) {
            cursor_take(lines, length + 1);
            return xstrndup(file, length);
        }
    }
    return NULL;
}

static void add_lines(struct dump_reader *reader, uint64_t start, uint64_t end,
                      const char *function)
{
    struct cursor lines = reader->lines;
    if (cursor_u64(&lines) != start)
        return;
    OWNED(free) char *file = NULL;
    uint64_t previous = start;
    for (uint64_t left = cursor_u64(&lines); left; left--) {
        uint64_t address = cursor_u64(&lines) - (reader->is_v8 ? V8_LINE_SHIFT : 0);
        struct source_frame frame = {.line = cursor_u32(&lines)};
        cursor_u32(&lines);
        char *repaired = reader->is_v8 ? take_spoilt_file_name(&lines, function) : NULL;
        const char *name = repaired ?: cursor_string(&lines);
        if (repaired || !text_equal(name, "\xff")) /* 0xff: as before */
            replace_string(&file, repaired ?: xstrdup(name));
        frame.file = file;
        bool is_sound = !lines.failed && file && is_printable(file);
        /* After damage, the rest of the code has no lines, rather than the last good one. */
        if (address >= previous && address < end)
            name_table_add_site(reader->table, previous = address, &frame, is_sound);
        if (!is_sound)
            return;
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
                   &(struct function_entry){.start = start, .name = name});
    *map_slot(&reader->range_numbers, index) = (uint32_t)table->ranges.count;
    if (type == CODE_LOAD)
        add_lines(reader, start, start + size, name);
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
