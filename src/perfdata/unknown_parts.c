#include "perfdata/unknown_parts.h"

#include "base/notes.h"
#include "base/text.h"

/* How many of each there are in Linux 7.2 and its perf. */
enum {
    KNOWN_SAMPLE_FIELDS = 25,
    KNOWN_READ_FORMATS = 5,
    KNOWN_BRANCH_FLAGS = 20,
    KNOWN_ATTR_FLAGS = 40,
    KNOWN_ATTR_SIZE = 144,
    KNOWN_FEATURES = 35,
    FIRST_SIMPLEPERF_FEATURE = 128,
};

void unknown_parts_check_record(struct unknown_parts *parts, uint32_t type)
{
    if (type > RECORD_LAST_OF_KERNEL && type < RECORD_ATTR)
        parts->kernel_records |= UINT64_C(1) << type;
    else if (type > RECORD_LAST_OF_TOOL && type < RECORD_ATTR + 64)
        parts->tool_records |= UINT64_C(1) << (type - RECORD_ATTR);
    else if (type > RECORD_LAST_OF_TOOL && type < RECORD_SIMPLEPERF_FIRST)
        parts->has_far_records = true;
}

void unknown_parts_check_feature(struct unknown_parts *parts, uint64_t feature)
{
    if (feature >= KNOWN_FEATURES && feature < FIRST_SIMPLEPERF_FEATURE)
        parts->features[feature / 64] |= UINT64_C(1) << feature % 64;
}

static uint64_t bits_from(uint64_t word, unsigned first)
{
    return word >> first << first;
}

void unknown_parts_check_attr(struct unknown_parts *parts, const struct perf_event_attr *attr,
                              struct cursor stored)
{
    uint64_t flags; /* the bit-fields, which have no address */
    memcpy(&flags, (const char *)attr + offsetof(struct perf_event_attr, read_format) + 8, 8);
    parts->attr_flags |= bits_from(flags, KNOWN_ATTR_FLAGS);
    parts->sample_fields |= bits_from(attr->sample_type, KNOWN_SAMPLE_FIELDS);
    parts->read_formats |= bits_from(attr->read_format, KNOWN_READ_FORMATS);
    parts->branch_flags |= bits_from(attr->branch_sample_type, KNOWN_BRANCH_FLAGS);
    struct cursor lead = stored;
    cursor_u32(&lead);
    size_t size = cursor_u32(&lead);
    for (size_t at = KNOWN_ATTR_SIZE; at < MIN(size, cursor_left(&stored)); at++)
        parts->has_attr_fields |= stored.at[at] != 0;
}

static void list_bits(string_vector *list, const char *noun, uint64_t bits, unsigned first)
{
    OWNED(strings) string_vector numbers = {0};
    for (; bits; bits &= bits - 1)
        vector_push(&numbers, xformat("%u", first + (unsigned)__builtin_ctzll(bits)));
    OWNED(free) char *text = text_join(&numbers, ",");
    if (numbers.count)
        vector_push(list, xformat("%s %s", noun, text));
}

void unknown_parts_add_note(const struct unknown_parts *parts, string_vector *notes)
{
    OWNED(strings) string_vector list = {0};
    list_bits(&list, "record type", parts->kernel_records, 0);
    list_bits(&list, "record type", parts->tool_records, RECORD_ATTR);
    if (parts->has_far_records)
        vector_push(&list, xstrdup("record types above 127"));
    list_bits(&list, "sample_type bit", parts->sample_fields, 0);
    list_bits(&list, "read_format bit", parts->read_formats, 0);
    list_bits(&list, "branch_sample_type bit", parts->branch_flags, 0);
    list_bits(&list, "attr flag", parts->attr_flags, 0);
    if (parts->has_attr_fields)
        vector_push(&list, xformat("attr fields after byte %d", KNOWN_ATTR_SIZE));
    list_bits(&list, "header section", parts->features[0], 0);
    list_bits(&list, "header section", parts->features[1], 64);
    OWNED(free) char *text = text_join(&list, "; ");
    if (list.count)
        note_add(notes,
                 "the recording has parts that are newer than perf 7.2 and not understood (%s), so "
                 "results may be incomplete or wrong; check them with the perf that made it",
                 text);
}
