#include "perfdata/records/sample.h"

#include "base/pack.h"

static size_t words_per_value(uint64_t format)
{
    return 1 + !!(format & PERF_FORMAT_ID) + !!(format & PERF_FORMAT_LOST);
}

static size_t time_words(uint64_t format)
{
    return !!(format & PERF_FORMAT_TOTAL_TIME_ENABLED) +
           !!(format & PERF_FORMAT_TOTAL_TIME_RUNNING);
}

static struct cursor take_items(struct cursor *body, uint64_t count, size_t item_size)
{
    struct cursor items = *body;
    items.end = cursor_take_array(body, count, item_size) ? body->at : items.at;
    return items;
}

static struct cursor take_read_values(struct cursor *body, uint64_t format)
{
    struct cursor values = *body;
    uint64_t count = format & PERF_FORMAT_GROUP ? cursor_u64(body) : 1;
    cursor_take_array(body, time_words(format), 8);
    cursor_take_array(body, count, 8 * words_per_value(format));
    values.end = body->at;
    return values;
}

static struct cursor take_branches(struct cursor *body, uint64_t branch_sample_type)
{
    uint64_t count = cursor_u64(body);
    if (branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX)
        cursor_u64(body);
    struct cursor branches = take_items(body, count, BRANCH_ENTRY_SIZE);
    if (branch_sample_type & BRANCH_COUNTERS)
        cursor_take_array(body, count, 8);
    return branches;
}

static struct bytes take_stack(struct cursor *body)
{
    struct bytes stack = cursor_bytes(body, cursor_u64(body));
    if (stack.size) {
        uint64_t valid = cursor_u64(body);
        stack.size = MIN(stack.size, valid);
    }
    return stack;
}

static void decode_words(struct cursor *body, uint64_t type, struct sample_record *sample)
{
    if (type & PERF_SAMPLE_IDENTIFIER)
        sample->id = cursor_u64(body);
    if (type & PERF_SAMPLE_IP)
        sample->ip = cursor_u64(body);
    if (type & PERF_SAMPLE_TID) {
        sample->pid = (int32_t)cursor_u32(body);
        sample->tid = (int32_t)cursor_u32(body);
    }
    if (type & PERF_SAMPLE_TIME)
        sample->time = cursor_u64(body);
    if (type & PERF_SAMPLE_ADDR)
        sample->address = cursor_u64(body);
    if (type & PERF_SAMPLE_ID)
        sample->id = cursor_u64(body);
    if (type & PERF_SAMPLE_STREAM_ID)
        cursor_u64(body);
    if (type & PERF_SAMPLE_CPU) {
        sample->cpu = (int32_t)cursor_u32(body);
        cursor_u32(body);
    }
    if (type & PERF_SAMPLE_PERIOD)
        sample->period = cursor_u64(body);
}

/* The sample's own fields are zero, or are of the thread that made way for the one that waited. */
static bool decode_raw_wait(struct sample_record *sample, bool big_endian)
{
    struct cursor raw = cursor_over(sample->raw, big_endian);
    uint64_t ids = cursor_u64(&raw);
    /* perf's BPF program, which writes the single waits, has the two the other way round. */
    bool is_sum = sample_is_sum_of_waits(sample);
    sample->pid = (int32_t)(is_sum ? ids : ids >> 32);
    sample->tid = (int32_t)(is_sum ? ids >> 32 : ids);
    sample->period = cursor_u64(&raw);
    struct cursor chain = sample->callchain = take_items(&raw, cursor_u64(&raw), 8);
    cursor_u64(&chain);
    sample->ip = cursor_u64(&chain);
    sample->misc = PERF_RECORD_MISC_USER;
    return !raw.failed;
}

bool sample_decode(const struct record *record, const struct event *event,
                   struct sample_record *sample)
{
    const struct perf_event_attr *attr = &event->attr;
    uint64_t type = attr->sample_type;
    struct cursor body = record->body, none = {body.at, body.at, body.big_endian, false};
    sample->event = event;
    sample->ip = sample->time = sample->address = sample->id = 0;
    sample->pid = sample->tid = -1;
    sample->cpu = CPU_UNKNOWN;
    sample->period = attr->sample_period;
    sample->misc = record->misc;
    decode_words(&body, type, sample);
    sample->read_values =
        type & PERF_SAMPLE_READ ? take_read_values(&body, attr->read_format) : none;

    sample->callchain_field = body.at;
    sample->callchain = take_items(&body, type & PERF_SAMPLE_CALLCHAIN ? cursor_u64(&body) : 0, 8);
    sample->raw_field = body.at;
    sample->raw = cursor_bytes(&body, type & PERF_SAMPLE_RAW ? cursor_u32(&body) : 0);
    sample->branches_field = body.at;
    sample->branches =
        type & PERF_SAMPLE_BRANCH_STACK ? take_branches(&body, attr->branch_sample_type) : none;
    sample->registers_field = body.at;
    sample->registers_abi = type & PERF_SAMPLE_REGS_USER ? cursor_u64(&body) : 0;
    sample->registers =
        sample->registers_abi
            ? take_items(&body, (uint64_t)__builtin_popcountll(attr->sample_regs_user), 8)
            : none;
    sample->stack_field = body.at;
    sample->stack = type & PERF_SAMPLE_STACK_USER ? take_stack(&body) : (struct bytes){0};

    sample->tail_field = body.at;
    sample->weight = type & PERF_SAMPLE_WEIGHT_TYPE ? cursor_u64(&body) : 0;
    if (type & PERF_SAMPLE_WEIGHT_STRUCT)
        sample->weight = (uint32_t)sample->weight;
    sample->data_source = type & PERF_SAMPLE_DATA_SRC ? cursor_u64(&body) : 0;
    if (attr_may_have_raw_waits(attr) && event->state == STATE_BLOCKED)
        return decode_raw_wait(sample, body.big_endian) && !body.failed;
    return !body.failed;
}

size_t sample_value_count(const struct sample_record *sample)
{
    struct cursor values = sample->read_values;
    if (!cursor_left(&values))
        return 0;
    return sample->event->attr.read_format & PERF_FORMAT_GROUP ? cursor_u64(&values) : 1;
}

struct read_value sample_value(const struct sample_record *sample, size_t index)
{
    uint64_t format = sample->event->attr.read_format;
    struct cursor values = sample->read_values;
    bool is_group = format & PERF_FORMAT_GROUP;
    if (is_group)
        cursor_take_array(&values, 1 + time_words(format) + index * words_per_value(format), 8);
    struct read_value read = {.value = cursor_u64(&values)};
    if (!is_group)
        cursor_take_array(&values, time_words(format), 8);
    read.id = format & PERF_FORMAT_ID ? cursor_u64(&values) : sample->id;
    return read;
}

static void pack_between(byte_vector *out, const uint8_t *from, const uint8_t *to)
{
    pack_bytes(out, from, (size_t)(to - from));
}

static size_t stack_field_size(size_t dump_size)
{
    return dump_size ? 16 + roundup(dump_size, 8) : 8;
}

/* The stack field, with at most `limit` bytes of dump, and all that follows it. */
static void pack_stack_and_tail(byte_vector *out, const struct record *record,
                                const struct sample_record *sample, size_t limit)
{
    if (sample->event->attr.sample_type & PERF_SAMPLE_STACK_USER) {
        size_t size = MIN(sample->stack.size, limit);
        pack_u64(out, roundup(size, 8));
        pack_bytes(out, sample->stack.data, size);
        pack_zeros(out, -size % 8);
        if (size)
            pack_u64(out, size);
    }
    pack_between(out, sample->tail_field, record->body.end);
}

void sample_rewrite(byte_vector *out, const struct record *record,
                    const struct sample_record *sample, const u64_vector *callchain, unsigned drop)
{
    size_t kept = (size_t)(sample->callchain_field - record->whole.data) +
                  (size_t)(sample->stack_field - sample->raw_field) +
                  (size_t)(record->body.end - sample->tail_field) + 8 + stack_field_size(8);
    size_t room = RECORD_MAX_SIZE - MIN(kept, RECORD_MAX_SIZE);
    size_t words = MIN(callchain->count, room / 8);

    size_t begin = record_begin(out, record->type, record->misc);
    pack_between(out, record->body.at, sample->callchain_field);
    if (attr_has_stacks(&sample->event->attr)) {
        pack_u64(out, words);
        pack_bytes(out, callchain->items, 8 * words);
    }
    pack_between(out, drop & DROP_RAW ? sample->branches_field : sample->raw_field,
                 sample->registers_field);
    if (drop & DROP_USER_STATE) {
        pack_between(out, sample->tail_field, record->body.end);
    } else {
        pack_between(out, sample->registers_field, sample->stack_field);
        pack_stack_and_tail(out, record, sample, (room - 8 * words) / 8 * 8);
    }
    record_end(out, begin, NULL, NULL);
}

void sample_copy_trimmed(byte_vector *out, const struct record *record,
                         const struct sample_record *sample)
{
    size_t begin = record_begin(out, record->type, record->misc);
    pack_between(out, record->body.at, sample->stack_field);
    pack_stack_and_tail(out, record, sample, SIZE_MAX);
    record_end(out, begin, NULL, NULL);
}
