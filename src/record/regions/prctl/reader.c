#include "record/regions/prctl/reader.h"

#include "base/notes.h"

#include <asm/perf_regs.h>
#include <poll.h>
#include <sys/socket.h>

#ifdef __x86_64__
#define SP_AND_IP (1 << PERF_REG_X86_SP | 1 << PERF_REG_X86_IP)
#else
#define SP_AND_IP (UINT64_C(1) << PERF_REG_ARM64_SP | UINT64_C(1) << PERF_REG_ARM64_PC)
#endif

/* A held thread stops as soon as it has the CPU again. */
enum { FIRST_RETRY_NS = 10000, LAST_RETRY_NS = 5000000, ARGUMENTS_AT = 16 };
enum { MAX_LOW_FILES = 1000 };

struct perf_event_attr prctl_reader_attr(void)
{
    return (struct perf_event_attr){
        .size = PERF_ATTR_SIZE_VER7,
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW | PERF_SAMPLE_REGS_USER,
        .sample_regs_user = SP_AND_IP,
        .wakeup_events = 1,
        .inherit = 1,
        .mmap = 1, /* these records wake nobody */
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
}

static void decode(const struct record *record, struct seen_call *seen, struct prctl_hold *hold)
{
    struct cursor fields = cursor_from(record->whole, RECORD_HEADER_SIZE, false);
    seen->call.pid = (int32_t)cursor_u32(&fields);
    seen->call.tid = hold->tid = (int32_t)cursor_u32(&fields);
    seen->time = cursor_u64(&fields);
    struct cursor raw =
        cursor_from(cursor_bytes(&fields, cursor_u32(&fields)), ARGUMENTS_AT, false);
    for (size_t i = 0; i < PRCTL_ARGUMENTS; i++)
        seen->call.arguments[i] = cursor_u64(&raw);
    cursor_u64(&fields); /* the ABI */
    hold->sp = cursor_u64(&fields);
    hold->ip = cursor_u64(&fields);
}

/* A request's name is left for Sonde to read, since that may have to wait for the mmap lock. */
static void take_call(struct prctl_reader *reader, const struct record *record)
{
    struct seen_call seen = {0};
    struct prctl_hold hold = {0};
    decode(record, &seen, &hold);
    bool must_wait = reader->plan->holds_threads || region_call_needs_hold(&seen.call);
    seen.is_held = must_wait && !reader->plan->has_tracer && prctl_hold_begin(&hold);
    reader->flaws.calls++;
    reader->flaws.late_calls += must_wait && !seen.is_held;
    send(reader->link, &seen, sizeof(seen), MSG_NOSIGNAL);
    if (!seen.is_held)
        return;
    hold.succeeds = region_call_is_request(&seen.call);
    vector_append(&reader->holds, &hold, 1);
    reader->unanswered++;
}

/* False once Sonde has shut the link. */
static bool take_answer(struct prctl_reader *reader)
{
    bool was_heard;
    if (recv(reader->link, &was_heard, sizeof(was_heard), 0) <= 0)
        return false;
    reader->holds.items[reader->holds.count - reader->unanswered--].succeeds &= was_heard;
    return true;
}

static void note_low_code(struct prctl_reader *reader, const struct record *record)
{
    struct mapping_record mapping;
    if (mapping_decode(record, &mapping) && mapping.start <= UINT32_MAX &&
        reader->low_files.count < MAX_LOW_FILES)
        note_add(&reader->low_files, "%s", mapping.path);
}

static void read_ring(struct prctl_reader *reader, bool takes_calls)
{
    uint8_t scratch[UINT16_MAX];
    ring_begin(&reader->ring);
    for (struct record record; ring_next(&reader->ring, scratch, &record);) {
        if (record.type == PERF_RECORD_LOST)
            reader->flaws.lost_calls += lost_decode(&record);
        else if (record.type == PERF_RECORD_SAMPLE && takes_calls)
            take_call(reader, &record);
        else if (record.type == PERF_RECORD_MMAP)
            note_low_code(reader, &record);
    }
}

/* False if some have yet to stop. */
static bool release_answered(struct prctl_reader *reader)
{
    size_t kept = 0, answered = reader->holds.count - reader->unanswered;
    for (size_t i = 0; i < reader->holds.count; i++) {
        struct prctl_hold hold = reader->holds.items[i];
        enum hold_outcome outcome = i < answered ? prctl_hold_end(&hold) : HOLD_GOES_ON;
        reader->flaws.late_calls += outcome == HOLD_WAS_LATE;
        if (outcome == HOLD_GOES_ON)
            reader->holds.items[kept++] = hold;
    }
    reader->holds.count = kept;
    return kept == reader->unanswered;
}

/* It waits nowhere but here, or another caller on this CPU could slip past. */
void *prctl_reader_run(void *argument)
{
    struct prctl_reader *reader = argument;
    struct pollfd wanted[] = {{reader->ring.fd, POLLIN, 0}, {reader->link, POLLIN, 0}};
    for (long retry = 0; wanted[1].fd >= 0 || (retry && retry < LAST_RETRY_NS);) {
        ppoll(wanted, ARRAY_SIZE(wanted), retry ? &(struct timespec){0, retry} : NULL, NULL);
        if (wanted[0].revents)
            read_ring(reader, true);
        if (wanted[1].revents && !take_answer(reader)) {
            read_ring(reader, false);
            reader->unanswered = 0;
            wanted[0].fd = wanted[1].fd = -1;
        }
        retry = release_answered(reader) ? 0 : MIN(MAX(2 * retry, FIRST_RETRY_NS), LAST_RETRY_NS);
    }
    vector_free(&reader->holds);
    return NULL;
}
