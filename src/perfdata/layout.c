#include "perfdata/layout.h"

#include "base/notes.h"

enum { OLDEST_HEADER_SIZE = 72, SECTION_SIZE = 16 };

static bool starts_with(struct bytes bytes, const char *magic)
{
    return bytes.size >= strlen(magic) && memcmp(bytes.data, magic, strlen(magic)) == 0;
}

static const char *foreign_kind(struct bytes start)
{
    static const struct {
        const char *magic, *kind;
    } kinds[] = {
        {"\177ELF", "an ELF program or library"},
        {"\037\213", "compressed with gzip; unpack it first"},
        {"\3757zXZ", "compressed with xz; unpack it first"},
        {"\050\265\057\375", "compressed with zstd; unpack it first"},
        {"BZh", "compressed with bzip2; unpack it first"},
        {"PK\003\004", "a zip file; unpack it first"},
        {"version https://", "a Git LFS pointer; run `git lfs pull`"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (starts_with(start, kinds[i].magic))
            return kinds[i].kind;
    return NULL;
}

struct error *layout_identify(struct bytes start, bool *big_endian, bool *is_pipe)
{
    if (!start.size)
        return error_new(ERROR_CORRUPT, "the file is empty");
    *big_endian = starts_with(start, PERF_MAGIC_BIG_ENDIAN);
    if (!*big_endian && !starts_with(start, PERF_MAGIC) && !starts_with(start, PERF_MAGIC_V1)) {
        const char *kind = foreign_kind(start);
        if (kind)
            return error_new(ERROR_UNSUPPORTED, "not a perf.data file: it is %s", kind);
        return error_new(ERROR_UNSUPPORTED,
                         "not a perf.data file: it does not start with " PERF_MAGIC);
    }
    struct cursor cursor = cursor_from(start, 8, *big_endian);
    uint64_t header_size = cursor_u64(&cursor);
    if (cursor.failed)
        return error_new(ERROR_CORRUPT, "the file is cut short inside its header");
    /* The first version's magic reads the same in both byte orders. */
    if (starts_with(start, PERF_MAGIC_V1) && header_size > UINT32_MAX) {
        *big_endian = true;
        header_size = __builtin_bswap64(header_size);
    }
    *is_pipe = header_size == PIPE_HEADER_SIZE;
    return NULL;
}

/* Reads an offset and a size, and returns what they point at. */
static struct cursor follow_section(struct bytes file, struct cursor *descriptor)
{
    struct cursor from = cursor_from(file, cursor_u64(descriptor), descriptor->big_endian);
    struct cursor section = cursor_split(&from, cursor_u64(descriptor));
    section.failed |= descriptor->failed;
    return section;
}

static struct error *read_events(struct bytes file, struct cursor slots, uint64_t slot_size,
                                 struct header *header)
{
    if (slots.failed || slot_size < PERF_ATTR_SIZE_VER0 + SECTION_SIZE ||
        cursor_left(&slots) < slot_size)
        return error_new(ERROR_CORRUPT, "the list of events is damaged or cut short");
    TRY(header_check_event_count(cursor_left(&slots) / slot_size));
    size_t id_bytes = 0;
    while (cursor_left(&slots) >= slot_size) {
        struct event *event =
            header_read_event(header, cursor_split(&slots, slot_size - SECTION_SIZE));
        struct cursor ids = follow_section(file, &slots);
        id_bytes += cursor_left(&ids);
        if (id_bytes > file.size)
            return error_new(ERROR_CORRUPT, "the events' id lists overlap");
        while (cursor_left(&ids) >= 8)
            header_add_id(header, event, cursor_u64(&ids));
    }
    return NULL;
}

static void read_feature_bits(struct cursor cursor, uint64_t bits[static FEATURE_COUNT / 64])
{
    for (int i = 0; i < FEATURE_COUNT / 64; i++)
        bits[i] = cursor_u64(&cursor);
    /* A 32-bit big-endian writer has the halves the other way round. All write the host name. */
    if (cursor.big_endian && !(bits[0] >> FEATURE_HOSTNAME & 1) &&
        (bits[0] >> (32 + FEATURE_HOSTNAME) & 1))
        for (int i = 0; i < FEATURE_COUNT / 64; i++)
            bits[i] = bits[i] << 32 | bits[i] >> 32;
}

static void read_feature(struct header *header, uint64_t feature, struct cursor content,
                         string_vector *notes)
{
    OWNED(error_free) struct error *error = header_read_feature(header, feature, content);
    if (error)
        note_add(notes, "%s", error->message);
}

/* What Sonde's recorder knew at its start. It lies between the events and the data. */
static void read_early_features(struct cursor early, struct header *header, string_vector *notes)
{
    if (!starts_with(cursor_bytes(&early, 8), EARLY_FEATURES_MAGIC))
        return;
    for (int count = 0; cursor_left(&early) && count < FEATURE_COUNT; count++) {
        uint64_t feature = cursor_u64(&early), size = cursor_u64(&early);
        read_feature(header, feature, cursor_split(&early, size), notes);
        cursor_take(&early, -size % 8);
    }
}

/* False if the file ends within them. */
static bool read_features(struct bytes file, struct cursor bitmap, struct cursor table,
                          struct header *header, string_vector *notes)
{
    uint64_t bits[FEATURE_COUNT / 64];
    read_feature_bits(bitmap, bits);
    bool is_whole = true;
    for (unsigned feature = 0; feature < FEATURE_COUNT; feature++) {
        if (!(bits[feature / 64] >> feature % 64 & 1))
            continue;
        struct cursor content = follow_section(file, &table);
        is_whole &= !content.failed;
        if (!content.failed)
            read_feature(header, feature, content, notes);
    }
    return is_whole;
}

struct error *layout_read(struct bytes file, struct header *header, struct source_part *data,
                          bool *is_complete, string_vector *notes)
{
    struct cursor cursor = cursor_from(file, 8, header->big_endian);
    uint64_t header_size = cursor_u64(&cursor), slot_size = cursor_u64(&cursor);
    struct cursor slots = follow_section(file, &cursor);
    uint64_t data_offset = cursor_u64(&cursor), data_size = cursor_u64(&cursor);
    cursor_take(&cursor, SECTION_SIZE);
    struct cursor bitmap =
        cursor_split(&cursor, header_size > OLDEST_HEADER_SIZE ? FEATURE_COUNT / 8 : 0);
    if (cursor.failed || data_offset > file.size)
        return error_new(ERROR_CORRUPT, "the file is cut short inside its header");
    if (header_size < OLDEST_HEADER_SIZE || data_offset < header_size)
        return error_new(ERROR_CORRUPT, "the file's header is damaged");
    TRY(read_events(file, slots, slot_size, header));

    size_t present = file.size - data_offset;
    bool is_whole = data_size && data_size <= present;
    *data = (struct source_part){{file.data + data_offset, is_whole ? data_size : present},
                                 data_offset};
    struct cursor first_bits = bitmap;
    bool has_features = cursor_u64(&first_bits) != 0 || header_size == OLDEST_HEADER_SIZE;
    *is_complete =
        is_whole && has_features &&
        read_features(file, bitmap, cursor_from(file, data_offset + data_size, header->big_endian),
                      header, notes);
    if (*is_complete)
        return NULL;
    if (!is_whole && data_size)
        note_add(notes, "the recording is cut short: it has %s of %s; its whole records are used",
                 text_of_size(present).text, text_of_size(data_size).text);
    else if (!is_whole || !has_features)
        note_add(notes, "the recording was not finished (its recorder was killed, ran out of room, "
                        "or still runs); its whole records are used");
    else
        note_add(notes, "the recording is cut short after its samples; build-ids and stored names "
                        "may be missing");
    struct bytes before_data = {file.data, data_offset};
    if (!header->facts.is_by_sonde)
        read_early_features(cursor_from(before_data, (uint64_t)(slots.end - file.data), false),
                            header, notes);
    return NULL;
}
