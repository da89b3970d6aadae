#include "perfdata/records/event.h"

#include "base/text.h"

#include <ctype.h>
#include <time.h>

struct generic_event {
    const char *name, *alias;
    uint32_t type;
    uint64_t config;
};

#define HARDWARE(name, alias, config)                           \
    {                                                           \
        name, alias, PERF_TYPE_HARDWARE, PERF_COUNT_HW_##config \
    }
#define SOFTWARE(name, alias, config)                           \
    {                                                           \
        name, alias, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##config \
    }

static const struct generic_event generic_events[] = {
    HARDWARE("cycles", "cpu-cycles", CPU_CYCLES),
    HARDWARE("instructions", NULL, INSTRUCTIONS),
    HARDWARE("cache-references", NULL, CACHE_REFERENCES),
    HARDWARE("cache-misses", NULL, CACHE_MISSES),
    HARDWARE("branches", "branch-instructions", BRANCH_INSTRUCTIONS),
    HARDWARE("branch-misses", NULL, BRANCH_MISSES),
    HARDWARE("bus-cycles", NULL, BUS_CYCLES),
    HARDWARE("stalled-cycles-frontend", "idle-cycles-frontend", STALLED_CYCLES_FRONTEND),
    HARDWARE("stalled-cycles-backend", "idle-cycles-backend", STALLED_CYCLES_BACKEND),
    HARDWARE("ref-cycles", NULL, REF_CPU_CYCLES),
    SOFTWARE("cpu-clock", NULL, CPU_CLOCK),
    SOFTWARE("task-clock", NULL, TASK_CLOCK),
    SOFTWARE("page-faults", "faults", PAGE_FAULTS),
    SOFTWARE("context-switches", "cs", CONTEXT_SWITCHES),
    SOFTWARE("cpu-migrations", "migrations", CPU_MIGRATIONS),
    SOFTWARE("minor-faults", NULL, PAGE_FAULTS_MIN),
    SOFTWARE("major-faults", NULL, PAGE_FAULTS_MAJ),
    SOFTWARE("alignment-faults", NULL, ALIGNMENT_FAULTS),
    SOFTWARE("emulation-faults", NULL, EMULATION_FAULTS),
    SOFTWARE("dummy", NULL, DUMMY),
};

static uint8_t reverse_bits(uint8_t byte)
{
    uint8_t reversed = 0;
    for (int bit = 0; bit < 8; bit++)
        reversed = (uint8_t)(reversed << 1 | (byte >> bit & 1));
    return reversed;
}

struct perf_event_attr attr_decode(struct cursor stored)
{
    /* The width of each field in turn; 0 stands for the 8 bytes of bit-fields. */
    static const uint8_t widths[] = {4, 4, 8, 8, 8, 8, 0, 4, 4, 8, 8,
                                     8, 8, 4, 4, 8, 4, 2, 2, 4, 4, 8};
    struct perf_event_attr attr = {0};
    uint8_t *field = (uint8_t *)&attr;
    for (size_t i = 0; i < ARRAY_SIZE(widths); i++) {
        uint64_t value = cursor_uint(&stored, widths[i] ?: 8);
        memcpy(field, &value, widths[i] ?: 8);
        if (!widths[i] && stored.big_endian) {
            /* A big-endian compiler fills bit-fields from the top of the word. */
            for (int byte = 0; byte < 8; byte++)
                field[byte] = reverse_bits((uint8_t)(value >> (56 - 8 * byte)));
            bool low = attr.precise_ip & 1, high = attr.precise_ip & 2;
            attr.precise_ip = (low ? 2U : 0U) | (high ? 1U : 0U);
        }
        field += widths[i] ?: 8;
    }
    /* Type and size lead. simpleperf leaves old bytes in the slot after a shorter attr. */
    if (attr.size >= PERF_ATTR_SIZE_VER0 && attr.size < sizeof(attr))
        memset((uint8_t *)&attr + attr.size, 0, sizeof(attr) - attr.size);
    attr.size = PERF_ATTR_SIZE_VER7;
    return attr;
}

/* Waits are samples of bpf-output events, whose periods are nanoseconds. perf has the first. */
static const char *const wait_names[] = {
    [STATE_BLOCKED] = "offcpu-time", [STATE_PREEMPTED] = "preempted-time"};

const char *wait_event_name(enum thread_state state)
{
    return wait_names[state];
}

struct perf_event_attr wait_event_attr(bool excludes_kernel)
{
    return (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .size = PERF_ATTR_SIZE_VER7,
        .config = PERF_COUNT_SW_BPF_OUTPUT,
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
                       PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD |
                       PERF_SAMPLE_CALLCHAIN,
        .read_format = PERF_FORMAT_ID,
        .sample_id_all = 1,
        .exclude_kernel = excludes_kernel,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
}

static bool is_software(const struct perf_event_attr *attr, uint64_t config)
{
    return attr->type == PERF_TYPE_SOFTWARE && attr->config == config;
}

static enum thread_state stored_state(const struct event *event)
{
    for (enum thread_state state = STATE_BLOCKED; state < ARRAY_SIZE(wait_names); state++)
        if (is_software(&event->attr, PERF_COUNT_SW_BPF_OUTPUT) &&
            text_equal(event->name, wait_names[state]))
            return state;
    return STATE_RUNNING;
}

void event_decode(struct event *event)
{
    const struct perf_event_attr *attr = &event->attr;
    event->state = stored_state(event);
    event->role = event->state != STATE_RUNNING            ? EVENT_WAIT
                  : attr_is_clock(attr)                    ? EVENT_CPU_TIME
                  : is_software(attr, PERF_COUNT_SW_DUMMY) ? EVENT_SIDEBAND
                                                           : EVENT_COUNT;
    event->unit = event->role == EVENT_WAIT || event->role == EVENT_CPU_TIME ? UNIT_NANOSECONDS
                  : attr_is_cycles(attr)                                     ? UNIT_CYCLES
                                                                             : UNIT_EVENTS;
    event->has_stacks = attr_has_stacks(attr);
    event->has_cpus = attr->sample_type & PERF_SAMPLE_CPU;
    event->excludes_kernel = attr->exclude_kernel;
}

void event_rename(struct event *event, char *name)
{
    replace_string(&event->name, name);
    event_decode(event);
}

static char *bare_name(const struct perf_event_attr *attr)
{
    /* On a hybrid CPU the upper half of a hardware event's config names the PMU. */
    uint64_t config = attr->type == PERF_TYPE_HARDWARE ? (uint32_t)attr->config : attr->config;
    for (size_t i = 0; i < ARRAY_SIZE(generic_events); i++)
        if (generic_events[i].type == attr->type && generic_events[i].config == config)
            return xstrdup(generic_events[i].name);
    if (attr->type == PERF_TYPE_RAW)
        return xformat("r%llx", attr->config);
    if (attr->type == PERF_TYPE_TRACEPOINT)
        return xformat("tracepoint-%llu", attr->config);
    return xformat("type-%u/config=%#llx/", attr->type, attr->config);
}

char *attr_name(const struct perf_event_attr *attr)
{
    OWNED(free) char *name = bare_name(attr);
    const char *level = attr->exclude_kernel == attr->exclude_user ? ""
                        : attr->exclude_user                       ? "k"
                                                                   : "u";
    return xformat("%s%s%s%.*s", name, *level || attr->precise_ip ? ":" : "", level,
                   (int)attr->precise_ip, "ppp");
}

void generic_event_names(string_vector *names)
{
    for (size_t i = 0; i < ARRAY_SIZE(generic_events); i++) {
        vector_push(names, xstrdup(generic_events[i].name));
        if (generic_events[i].alias)
            vector_push(names, xstrdup(generic_events[i].alias));
    }
}

static bool parse_bare_name(const char *name, struct perf_event_attr *attr)
{
    for (size_t i = 0; i < ARRAY_SIZE(generic_events); i++) {
        const struct generic_event *event = &generic_events[i];
        if (text_equal(name, event->name) || (event->alias && text_equal(name, event->alias))) {
            attr->type = event->type;
            attr->config = event->config;
            return true;
        }
    }
    if (name[0] != 'r' || !isxdigit((unsigned char)name[1]))
        return false;
    char *rest;
    attr->type = PERF_TYPE_RAW;
    attr->config = strtoull(name + 1, &rest, 16);
    return !*rest;
}

struct error *attr_parse(const char *name, struct perf_event_attr *attr)
{
    const char *modifiers = strchrnul(name, ':');
    OWNED(free) char *bare = xstrndup(name, (size_t)(modifiers - name));
    if (!parse_bare_name(bare, attr))
        return error_new(
            ERROR_USAGE,
            "unknown event '%s'; try cycles, instructions, cpu-clock, page-faults or rNNNN", name);
    modifiers += *modifiers == ':';
    if (modifiers[strspn(modifiers, "ukhp")])
        return error_new(ERROR_USAGE, "unknown modifier in '%s'; use u, k, h or p", name);
    if (strpbrk(modifiers, "ukh")) {
        attr->exclude_user = !strchr(modifiers, 'u');
        attr->exclude_kernel = !strchr(modifiers, 'k');
        attr->exclude_hv = !strchr(modifiers, 'h');
    }
    for (; *modifiers; modifiers++)
        if (*modifiers == 'p' && attr->precise_ip < 3)
            attr->precise_ip++;
    return NULL;
}
