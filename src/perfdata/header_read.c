#include "perfdata/header.h"

#include "base/pack.h"

enum { EVENT_UPDATE_NAME = 2 };

static char *read_string(struct cursor *content)
{
    struct bytes text = cursor_bytes(content, cursor_u32(content));
    return text.size && text.data[0] ? xstrndup((const char *)text.data, text.size) : NULL;
}

static void read_build_id(struct header *header, const struct record *record)
{
    struct cursor body = record->body;
    cursor_u32(&body);
    const uint8_t *id = cursor_take(&body, BUILD_ID_MAX + 4);
    const char *path = cursor_string(&body);
    unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (!id || body.failed || mode == PERF_RECORD_MISC_GUEST_KERNEL ||
        mode == PERF_RECORD_MISC_GUEST_USER)
        return;
    size_t size = record->misc & BUILD_ID_HAS_SIZE ? id[BUILD_ID_MAX] : BUILD_ID_MAX;
    struct build_id build_id = build_id_from((struct bytes){id, size});
    header_add_object(header, path, &build_id, mode == PERF_RECORD_MISC_KERNEL);
}

static void read_build_ids(struct header *header, struct cursor *content)
{
    while (cursor_left(content)) {
        struct cursor peek = *content;
        cursor_take(&peek, offsetof(struct perf_event_header, size));
        uint16_t size = cursor_u16(&peek);
        struct record record =
            record_at(cursor_bytes(content, size < RECORD_HEADER_SIZE ? UINT64_MAX : size),
                      content->big_endian);
        read_build_id(header, &record);
    }
}

static void read_event_names(struct header *header, struct cursor *content)
{
    uint32_t count = cursor_u32(content), attr_size = cursor_u32(content);
    for (uint32_t i = 0; i < count && !content->failed; i++) {
        cursor_take(content, attr_size);
        uint64_t id_count = cursor_u32(content);
        OWNED(free) char *name = read_string(content);
        struct cursor ids = cursor_split(content, 8 * id_count);
        struct event *event = id_count ? header_event_by_id(header, cursor_u64(&ids)) : NULL;
        if (!event && count == header->events.count)
            event = header->events.items[i];
        if (event && name)
            event_rename(event, TAKE(name));
    }
}

static void read_command_line(struct header *header, struct cursor *content)
{
    for (uint32_t left = cursor_u32(content); left && cursor_left(content); left--)
        vector_push(&header->command_line, read_string(content) ?: xstrdup(""));
}

static void read_tracing_data(struct header *header, struct bytes data)
{
    header->tracing_data.count = 0;
    pack_bytes(&header->tracing_data, data.data, data.size);
}

static struct error *read_sonde_section(struct header *header, struct cursor content)
{
    struct bytes text = {content.at, strnlen((const char *)content.at, cursor_left(&content))};
    return run_facts_decode(text, &header->facts);
}

struct error *header_read_feature(struct header *header, uint64_t feature, struct cursor content)
{
    if (!cursor_left(&content) && (!content.failed || feature == FEATURE_SONDE))
        return NULL;
    switch (feature) {
    case FEATURE_TRACING_DATA:
        read_tracing_data(header, cursor_bytes(&content, cursor_left(&content)));
        break;
    case FEATURE_BUILD_ID:
        read_build_ids(header, &content);
        break;
    case FEATURE_HOSTNAME:
        replace_string(&header->hostname, read_string(&content));
        break;
    case FEATURE_OSRELEASE:
        replace_string(&header->kernel_release, read_string(&content));
        break;
    case FEATURE_VERSION:
        replace_string(&header->tool_version, read_string(&content));
        break;
    case FEATURE_ARCH:
        replace_string(&header->arch, read_string(&content));
        break;
    case FEATURE_CPUDESC:
        replace_string(&header->cpu_model, read_string(&content));
        break;
    case FEATURE_CPUID:
        replace_string(&header->cpu_id, read_string(&content));
        break;
    case FEATURE_NRCPUS:
        header->cpus_available = cursor_u32(&content);
        header->cpus_online = cursor_u32(&content);
        break;
    case FEATURE_CMDLINE:
        strings_cleanup(&header->command_line);
        read_command_line(header, &content);
        break;
    case FEATURE_EVENT_DESC:
        read_event_names(header, &content);
        break;
    case FEATURE_SAMPLE_TIME:
        header->first_sample_time = cursor_u64(&content);
        header->last_sample_time = cursor_u64(&content);
        if (header->last_sample_time >= SUMMED_WAITS_TIME)
            header->first_sample_time = header->last_sample_time = 0;
        break;
    case FEATURE_DIR_FORMAT:
        header->is_directory = true;
        break;
    case FEATURE_COMPRESSED:
        cursor_take(&content, 8);
        header->compression_level = cursor_u32(&content);
        break;
    case FEATURE_CLOCK_DATA:
        cursor_take(&content, 8);
        header->reference_wall_time = cursor_u64(&content);
        header->reference_clock_time = cursor_u64(&content);
        break;
    case FEATURE_SONDE:
        return read_sonde_section(header, content);
    default:
        unknown_parts_check_feature(&header->unknown_parts, feature);
        return NULL;
    }
    return content.failed
               ? error_new(ERROR_CORRUPT, "header section %" PRIu64 " is damaged", feature)
               : NULL;
}

struct event *header_read_event(struct header *header, struct cursor stored)
{
    struct perf_event_attr attr = attr_decode(stored);
    unknown_parts_check_attr(&header->unknown_parts, &attr, stored);
    return header_add_event(header, &attr);
}

static struct error *read_attr_record(struct header *header, struct cursor body)
{
    struct cursor peek = body;
    cursor_u32(&peek);
    struct cursor stored = cursor_split(&body, cursor_u32(&peek) ?: PERF_ATTR_SIZE_VER0);
    if (stored.failed)
        return error_new(ERROR_CORRUPT, "an event's description is damaged");
    TRY(header_check_event_count(header->events.count + 1));
    struct event *event = header_read_event(header, stored);
    while (cursor_left(&body) >= 8)
        header_add_id(header, event, cursor_u64(&body));
    return NULL;
}

static void read_event_update(struct header *header, struct cursor body)
{
    uint64_t kind = cursor_u64(&body);
    struct event *event = header_event_by_id(header, cursor_u64(&body));
    const char *name = cursor_string(&body);
    if (event && kind == EVENT_UPDATE_NAME && *name)
        event_rename(event, xstrdup(name));
}

static void read_id_index(struct header *header, struct cursor body)
{
    for (uint64_t left = cursor_u64(&body); left && cursor_left(&body); left--) {
        uint64_t id = cursor_u64(&body);
        cursor_take(&body, 16); /* its ring and its CPU */
        if ((int32_t)cursor_u64(&body) == -1 && header_event_by_id(header, id))
            *map_slot(&header->cpu_wide_ids, id) = true;
    }
}

static void read_simpleperf_ids(struct header *header, struct cursor body)
{
    for (uint64_t left = cursor_u64(&body); left && cursor_left(&body); left--) {
        uint64_t index = cursor_u64(&body), id = cursor_u64(&body);
        if (index < header->events.count)
            header_add_id(header, header->events.items[index], id);
    }
}

struct error *header_read_record(struct header *header, const struct record *record)
{
    struct cursor body = record->body;
    switch (record->type) {
    case RECORD_ATTR:
        return read_attr_record(header, body);
    case RECORD_FEATURE: {
        uint64_t feature = cursor_u64(&body);
        return header_read_feature(header, feature, body);
    }
    case RECORD_BUILD_ID:
        read_build_id(header, record);
        break;
    case RECORD_ID_INDEX:
        read_id_index(header, body);
        break;
    case RECORD_EVENT_UPDATE:
        read_event_update(header, body);
        break;
    case RECORD_SIMPLEPERF_EVENT_ID:
        read_simpleperf_ids(header, body);
        break;
    case RECORD_TRACING_DATA:
    case RECORD_SIMPLEPERF_TRACING_DATA: {
        /* Padding may come between the size and the data, which starts with this magic. */
        const uint8_t *data = memmem(body.at, cursor_left(&body), "\027\010\104tracing", 10);
        if (data)
            read_tracing_data(header, (struct bytes){data, (size_t)(body.end - data)});
        break;
    }
    default:
        break;
    }
    return NULL;
}
