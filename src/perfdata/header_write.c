#include "perfdata/header.h"

#include "base/pack.h"

#include <time.h>

enum {
    NAME_ALIGNMENT = 64,
    COMPRESSION_ZSTD = 1,
    /* perf sizes its buffer for one decompressed record from this. */
    INFLATED_RECORD_ROOM = 512 << 10,
};

static bool write_string(byte_vector *out, const char *text)
{
    if (!text)
        return false;
    pack_u32(out, (uint32_t)roundup(strlen(text) + 1, NAME_ALIGNMENT));
    pack_string(out, text, NAME_ALIGNMENT);
    return true;
}

static bool write_build_ids(const struct header *header, byte_vector *out)
{
    vector_each(object, &header->objects) {
        uint16_t mode = object->in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
        size_t begin = record_begin(out, 0, mode | BUILD_ID_HAS_SIZE);
        pack_u32(out, UINT32_MAX); /* the host, not a guest */
        pack_bytes(out, object->build_id.bytes, BUILD_ID_MAX);
        pack_u32(out, object->build_id.size);
        pack_string(out, object->path, NAME_ALIGNMENT);
        record_end(out, begin, NULL, NULL);
    }
    return header->objects.count > 0;
}

static bool write_events(const struct header *header, byte_vector *out)
{
    pack_u32(out, (uint32_t)header->events.count);
    pack_u32(out, PERF_ATTR_SIZE_VER7);
    vector_each(event, &header->events) {
        pack_bytes(out, &(*event)->attr, PERF_ATTR_SIZE_VER7);
        pack_u32(out, (uint32_t)(*event)->ids.count);
        write_string(out, (*event)->name);
        pack_bytes(out, (*event)->ids.items, 8 * (*event)->ids.count);
    }
    return true;
}

static bool write_sonde_section(const struct header *header, byte_vector *out)
{
    if (!header->facts.is_by_sonde)
        return false;
    OWNED(free) char *text = run_facts_encode(&header->facts);
    pack_string(out, text, 8);
    return true;
}

bool header_has_branch_stacks(const struct header *header)
{
    vector_each(event, &header->events)
        if ((*event)->attr.sample_type & PERF_SAMPLE_BRANCH_STACK)
            return true;
    return false;
}

bool header_write_feature(const struct header *header, enum feature feature, byte_vector *out)
{
    switch (feature) {
    case FEATURE_TRACING_DATA:
        pack_bytes(out, header->tracing_data.items, header->tracing_data.count);
        return header->tracing_data.count > 0;
    case FEATURE_BUILD_ID:
        return write_build_ids(header, out);
    case FEATURE_HOSTNAME:
        return write_string(out, header->hostname);
    case FEATURE_OSRELEASE:
        return write_string(out, header->kernel_release);
    case FEATURE_VERSION:
        return write_string(out, header->tool_version);
    case FEATURE_ARCH:
        return write_string(out, header->arch);
    case FEATURE_CPUDESC:
        return write_string(out, header->cpu_model);
    case FEATURE_CPUID:
        return write_string(out, header->cpu_id);
    case FEATURE_NRCPUS:
        pack_u32(out, header->cpus_available);
        pack_u32(out, header->cpus_online);
        return header->cpus_available > 0;
    case FEATURE_CMDLINE:
        pack_u32(out, (uint32_t)header->command_line.count);
        vector_each(word, &header->command_line)
            write_string(out, *word);
        return header->command_line.count > 0;
    case FEATURE_EVENT_DESC:
        return write_events(header, out);
    case FEATURE_BRANCH_STACK:
        return header_has_branch_stacks(header);
    case FEATURE_SAMPLE_TIME:
        pack_u64(out, header->first_sample_time);
        pack_u64(out, header->last_sample_time);
        return header->last_sample_time > 0;
    case FEATURE_COMPRESSED: {
        uint32_t fields[] = {0, COMPRESSION_ZSTD, header->compression_level, 1,
                             INFLATED_RECORD_ROOM};
        pack_bytes(out, fields, sizeof(fields));
        return header->compression_level > 0;
    }
    case FEATURE_CLOCK_DATA:
        pack_u32(out, 1);
        pack_u32(out, CLOCK_MONOTONIC);
        pack_u64(out, header->reference_wall_time);
        pack_u64(out, header->reference_clock_time);
        return header->reference_wall_time > 0;
    case FEATURE_SONDE:
        return write_sonde_section(header, out);
    default:
        return false;
    }
}
