#include "capture/prctl_reader.h"

#include "base/clock.h"
#include "capture/mark_link.h"
#include "capture/region_calls.h"
#include "capture/running.h"

#include <asm/perf_regs.h>
#include <poll.h>

#ifdef __x86_64__
#define SP_AND_IP (1 << PERF_REG_X86_SP | 1 << PERF_REG_X86_IP)
#else
#define SP_AND_IP (UINT64_C(1) << PERF_REG_ARM64_SP | UINT64_C(1) << PERF_REG_ARM64_PC)
#endif

/* A held thread stops as soon as it has the CPU again. */
enum { FIRST_RETRY_NS = 10000, LAST_RETRY_NS = 5000000, ARGUMENTS_AT = 16 };

struct perf_event_attr prctl_reader_attr(void)
{
    return (struct perf_event_attr){
        .size = PERF_ATTR_SIZE_VER7,
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW | PERF_SAMPLE_REGS_USER,
        .sample_regs_user = SP_AND_IP,
        .wakeup_events = 1,
        .inherit = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
}

struct seen_call {
    struct region_call call;
    struct prctl_hold hold;
    uint64_t time;
};

static struct seen_call decode(const struct record *record)
{
    struct seen_call seen = {0};
    struct cursor fields = cursor_from(record->whole, RECORD_HEADER_SIZE, false);
    seen.call.pid = (int32_t)cursor_u32(&fields);
    seen.call.tid = seen.hold.tid = (int32_t)cursor_u32(&fields);
    seen.time = cursor_u64(&fields);
    struct cursor raw =
        cursor_from(cursor_bytes(&fields, cursor_u32(&fields)), ARGUMENTS_AT, false);
    for (size_t i = 0; i < PRCTL_ARGUMENTS; i++)
        seen.call.arguments[i] = cursor_u64(&raw);
    cursor_u64(&fields); /* the ABI */
    seen.hold.sp = cursor_u64(&fields);
    seen.hold.ip = cursor_u64(&fields);
    return seen;
}

/* Nothing else has run on this CPU since the call, so the caller has not if it is still here. */
static bool is_still_here(const struct prctl_reader *reader, int32_t tid)
{
    struct task_stat stat = thread_stat(tid);
    return stat.state == 'R' && stat.cpu == reader->cpu;
}

static void take_call(struct prctl_reader *reader, struct seen_call *seen)
{
    bool must_wait = reader->plan->holds_threads, is_request = region_call_is_request(&seen->call);
    bool is_held = must_wait && prctl_hold_begin(&seen->hold);
    /* Version 1 of the header gives up unless its request succeeds. */
    bool needs_answer = is_request && !region_call_encourage(&seen->call);
    is_held = is_held || (needs_answer && !must_wait && prctl_hold_begin(&seen->hold));
    char name[MAX_REGION_NAME + 1];
    struct mark_record mark;
    bool is_known = region_call_to_mark(&seen->call, reader->plan->has_thread_scope, name, &mark);
    bool has_late_name =
        !is_held && mark.kind == MARK_REGION_BEGIN && !is_still_here(reader, seen->call.tid);
    reader->flaws.calls++;
    reader->flaws.late_calls += has_late_name || (must_wait && !is_held);
    reader->flaws.unanswered_requests += needs_answer && !is_held;
    bool is_sent =
        is_known && mark_link_send(reader->link, &mark, seen->time, must_wait && is_held);
    if (!is_held)
        return;
    seen->hold.succeeds = is_request && is_known;
    /* Those that need no answer go in front. */
    size_t place = must_wait && is_sent ? reader->holds.count : 0;
    struct prctl_hold *holds = vector_reserve(&reader->holds, 1);
    memmove(holds + place + 1, holds + place, (reader->holds.count++ - place) * sizeof(*holds));
    holds[place] = seen->hold;
    reader->unanswered += must_wait && is_sent;
}

static void read_ring(struct prctl_reader *reader)
{
    uint8_t scratch[UINT16_MAX];
    ring_begin(&reader->ring);
    for (struct record record; ring_next(&reader->ring, scratch, &record);) {
        if (record.type == PERF_RECORD_LOST)
            reader->flaws.lost_calls += lost_decode(&record);
        struct seen_call seen =
            record.type == PERF_RECORD_SAMPLE ? decode(&record) : (struct seen_call){0};
        if (seen.call.tid)
            take_call(reader, &seen);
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
            read_ring(reader);
        if (wanted[1].revents && mark_link_await_answer(reader->link)) {
            reader->unanswered--;
        } else if (wanted[1].revents) {
            reader->unanswered = 0;
            wanted[0].fd = wanted[1].fd = -1;
        }
        retry = release_answered(reader) ? 0 : MIN(MAX(2 * retry, FIRST_RETRY_NS), LAST_RETRY_NS);
    }
    vector_free(&reader->holds);
    return NULL;
}
