#include "profile/archive/scrub.h"

#include "base/pack.h"
#include "os/file.h"
#include "perfdata/writer.h"
#include "profile/archive/scrub_names.h"
#include "profile/input/replay.h"
#include "symbolize/sampled_code.h"

/* Made-up places for kernel code, which say nothing of where it really was. */
#define KERNEL_AT UINT64_C(0xffffffff81000000)
#define MODULES_AT UINT64_C(0xffff800000000000)
#define MODULE_ROOM (UINT64_C(1) << 32)
#define KERNEL_ROOM (UINT64_C(1) << 30)
#define EXTRA_BRANCH_WORDS (PERF_SAMPLE_BRANCH_HW_INDEX | BRANCH_COUNTERS)
enum { KASLR_STEP = 2 << 20, NOWHERE = 1, FLUSH_BYTES = 1 << 20 };

struct scrubber {
    struct recording *recording;
    struct header header;
    struct writer *writer;
    struct error *failure;
    struct sampled_code sampled;
    struct stack stack;
    byte_vector branches;
    struct folder_hider hider;
};

/* The folders of packages are the same on every machine. */
static const char *public_path(const char *path)
{
    static const char *const kept[] = {"/usr/bin/",   "/usr/sbin/",    "/usr/lib/", "/usr/lib32/",
                                       "/usr/lib64/", "/usr/libexec/", "/lib/",     "/lib32/",
                                       "/lib64/",     "//anon",        "/dev/zero"};
    for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
        if (text_starts(path, kept[i]))
            return path;
    return strrchr(path, '/') ?: path;
}

/* "cpu/event=0x3c/u" has no path in it, but the name of a probe may. */
static char *public_event_name(struct scrubber *scrubber, const struct event *event)
{
    const char *name = event->name, *terms = strchr(name, '/'), *last = strrchr(name, '/');
    bool is_of_pmu = terms > name && strchr(terms + 1, '/') == last &&
                     event->attr.type != PERF_TYPE_TRACEPOINT &&
                     !memchr(name, ':', (size_t)(terms - name));
    if (!last || is_of_pmu)
        return xstrdup(name);
    const char *colon = memchr(name, ':', (size_t)(terms - name)), *path = colon ? colon + 1 : name;
    OWNED(free) char *short_path = folder_hider_path(&scrubber->hider, path);
    return xformat("%.*s/%s", (int)(path - name), name, short_path);
}

static const struct perf_event_attr *first_attr(const struct scrubber *scrubber)
{
    return &scrubber->header.events.items[0]->attr;
}

static void describe(struct scrubber *scrubber)
{
    const struct header *original = scrubber->recording->header;
    struct header *header = &scrubber->header;
    vector_each(slot, &original->events) {
        const struct perf_event_attr *was = &(*slot)->attr;
        struct perf_event_attr attr = {
            .type = was->type,
            .size = PERF_ATTR_SIZE_VER7,
            .config = was->type == PERF_TYPE_BREAKPOINT ? 0 : was->config,
            .sample_period = was->sample_period,
            .freq = was->freq,
            .sample_id_all = 1,
            .exclude_user = was->exclude_user,
            .exclude_kernel = was->exclude_kernel,
            .sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
                           PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD |
                           (original->events.items[0]->attr.sample_type & PERF_SAMPLE_CPU) |
                           (attr_has_stacks(was) || (was->sample_type & PERF_SAMPLE_READ)
                                ? PERF_SAMPLE_CALLCHAIN
                                : 0),
        };
        /* In call-stack mode the entries have become the chain. */
        if ((was->sample_type & PERF_SAMPLE_BRANCH_STACK) && !attr_has_lbr_call_stack(was)) {
            attr.sample_type |= PERF_SAMPLE_BRANCH_STACK;
            attr.branch_sample_type = was->branch_sample_type & ~(uint64_t)EXTRA_BRANCH_WORDS;
        }
        struct event *event = header_add_event(header, &attr);
        event_rename(event, public_event_name(scrubber, *slot));
        header_add_id(header, event, event->index + 1);
    }
    header->arch = xstrdup_or_null(original->arch);
    header->kernel_release = xstrdup_or_null(original->kernel_release);
    header->tool_version = xstrdup("sonde " SONDE_VERSION);
    header->first_sample_time = original->first_sample_time;
    header->last_sample_time = original->last_sample_time;
    header->facts = run_facts_public(&original->facts);
    header->facts.stack_dump_size = recording_stack_dump_size(scrubber->recording);
}

static uint64_t made_up_base(const struct module *module)
{
    return module_is_vmlinux(module) ? KERNEL_AT : MODULES_AT + module->id * MODULE_ROOM;
}

static void map_kernel_module(struct scrubber *scrubber, const struct module *module, uint64_t time)
{
    byte_vector *out = writer_buffer(scrubber->writer);
    struct record_origin origin = {.pid = -1, .time = time};
    uint64_t base = made_up_base(module);
    OWNED(free) char *kernel_path = xformat(KERNEL_PATH "%s", module->owner->kernel_reference);
    struct mapping_record mapping = {
        .pid = -1,
        .start = base,
        .length = KERNEL_ROOM,
        .file_offset = module_is_vmlinux(module) && module->start ? base : 0,
        .build_id = module->request.build_id,
        .path = module_is_vmlinux(module) ? kernel_path : module->name,
        .in_kernel = true,
        .is_code = true,
    };
    if (module_is_kernel_symbol(module))
        ksymbol_record_encode(out, &(struct ksymbol_record){base, KERNEL_ROOM, module->name, false},
                              first_attr(scrubber), &origin);
    else
        mapping_encode(out, &mapping, first_attr(scrubber), &origin);
}

static uint64_t public_address(struct scrubber *scrubber, const struct frame *frame, uint64_t time)
{
    struct module *module = frame->location.module;
    if (module_in_kernel(module) && !sampled_code_has(&scrubber->sampled, module))
        map_kernel_module(scrubber, module, time);
    sampled_code_add(&scrubber->sampled, frame->location);
    /* A frame-pointer walk that went astray has collected the program's data. */
    if (module_is_unknown(module))
        return NOWHERE + frame->is_caller;
    if (!module_in_kernel(module))
        return frame->address;
    bool is_placed = module->start || module_is_kernel_symbol(module);
    return made_up_base(module) + frame->location.offset % (is_placed ? KERNEL_ROOM : KASLR_STEP) +
           frame->is_caller;
}

static void flush_if_full(struct scrubber *scrubber)
{
    if (writer_buffer(scrubber->writer)->count < FLUSH_BYTES)
        return;
    scrubber->failure = scrubber->failure ?: writer_flush(scrubber->writer);
    writer_buffer(scrubber->writer)->count = 0;
}

static uint64_t public_branch_end(struct scrubber *scrubber, struct location location,
                                  uint64_t address, uint64_t time)
{
    return location.module
               ? public_address(scrubber, &(struct frame){.location = location, .address = address},
                                time)
               : 0;
}

/* Faulty entries stay too: without them, their neighbours would seem to follow each other. */
static void scrub_branches(struct scrubber *scrubber, const struct sample *sample)
{
    uint64_t time = sample->time;
    scrubber->branches.count = 0;
    vector_each(entry, sample->branches) {
        struct branch branch = entry->branch;
        branch.from = public_branch_end(scrubber, entry->from, branch.from, time);
        branch.to = public_branch_end(scrubber, entry->to, branch.to, time);
        branch_encode(&scrubber->branches, &branch);
    }
}

static void copy_sample(void *context, const struct sample *sample)
{
    struct scrubber *scrubber = context;
    if (sample->event->index >= scrubber->header.events.count)
        return;
    struct sample_record fields = sample_fields_of(sample);
    fields.event = scrubber->header.events.items[sample->event->index];
    fields.ip = public_address(scrubber, &sample->own, sample->time);
    fields.misc = (uint16_t)sample_mode(sample->fields);
    /* The time as it was stored, since that marks perf's sums of waits. */
    fields.time = record_time(sample->record, &sample->fields->event->attr);
    stack_copy(&scrubber->stack, sample->stack);
    vector_each(frame, &scrubber->stack.frames)
        frame->address = public_address(scrubber, frame, sample->time);
    scrub_branches(scrubber, sample);
    fields.branches =
        cursor_over((struct bytes){scrubber->branches.items, scrubber->branches.count}, false);
    if (!sample_encode(writer_buffer(scrubber->writer), &fields, &scrubber->stack) &&
        !scrubber->failure)
        scrubber->failure = error_new(
            ERROR_UNSUPPORTED, "a stack is past the limit of a record; leave out --symbols-only");
    flush_if_full(scrubber);
}

static void copy_mapping(struct scrubber *scrubber, struct mapping_record mapping,
                         const struct record_origin *origin)
{
    bool is_notice = is_jit_dump(mapping.path) || mapping_is_loss(&mapping);
    bool is_file = mapping.is_code && !is_notice;
    const struct module *module =
        is_file ? modules_for_mapping(scrubber->recording->modules, &mapping) : NULL;
    if (module && public_path(mapping.path) != mapping.path)
        folder_hider_note_folders(&scrubber->hider, mapping.path);
    mapping.build_id = module ? module->request.build_id : (struct build_id){0};
    mapping.path = module || is_notice ? public_path(mapping.path) : "//anon";
    mapping_encode(writer_buffer(scrubber->writer), &mapping, first_attr(scrubber), origin);
}

static void copy_comm(struct scrubber *scrubber, struct comm_record comm,
                      const struct record_origin *origin)
{
    OWNED(free) char *name = folder_hider_label(&scrubber->hider, comm.name, MAX_COMM_LENGTH);
    comm.name = name;
    comm_encode(writer_buffer(scrubber->writer), &comm, first_attr(scrubber), origin);
}

static void copy_mark(struct scrubber *scrubber, struct mark_record mark,
                      const struct record_origin *origin)
{
    OWNED(free)
    char *name = folder_hider_label(&scrubber->hider, mark.name, MAX_REGION_NAME_LENGTH);
    mark.name = name;
    mark_encode(writer_buffer(scrubber->writer), &mark, first_attr(scrubber), origin);
}

static void copy_record(void *context, const struct record *record, const struct event *event)
{
    struct scrubber *scrubber = context;
    byte_vector *out = writer_buffer(scrubber->writer);
    const struct perf_event_attr *attr = first_attr(scrubber);
    struct record_origin origin = record_origin(record, &event->attr);
    origin.id = 1;
    struct mapping_record mapping;
    struct comm_record comm;
    struct task_record task;
    struct mark_record mark;
    if (mapping_decode(record, &mapping) && !mapping.in_kernel)
        copy_mapping(scrubber, mapping, &origin);
    else if (comm_decode(record, &comm))
        copy_comm(scrubber, comm, &origin);
    else if (record->type == PERF_RECORD_FORK && task_decode(record, &task))
        task_record_encode(out, PERF_RECORD_FORK, &task, attr, &origin);
    else if (mark_decode(record, &mark))
        copy_mark(scrubber, mark, &origin);
    flush_if_full(scrubber);
}

static void scrubber_cleanup(struct scrubber *scrubber)
{
    writer_free(scrubber->writer);
    header_cleanup(&scrubber->header);
    error_free(scrubber->failure);
    sampled_code_cleanup(&scrubber->sampled);
    stack_cleanup(&scrubber->stack);
    vector_free(&scrubber->branches);
    folder_hider_cleanup(&scrubber->hider);
}

struct error *scrub_recording(struct recording *recording, int fd, json_t **names)
{
    OWNED(scrubber) struct scrubber scrubber = {recording, .sampled.keeps_all_offsets = true};
    describe(&scrubber);
    scrubber.writer = writer_new(fd, "a temporary file", &scrubber.header);
    struct sink sink = {&scrubber, .wants_stacks = true, .wants_branches = true,
                        .on_sample = copy_sample, .on_record = copy_record};
    TRY(replay(recording, &(struct replay_options){.sink = sink}));
    if (recording->totals.lost)
        lost_encode(writer_buffer(scrubber.writer), recording->totals.lost, first_attr(&scrubber),
                    &(struct record_origin){.time = recording->totals.last_time, .id = 1});
    TRY(TAKE(scrubber.failure) ?: writer_finish(scrubber.writer));
    *names = sampled_code_names(&scrubber.sampled, recording->modules, true);
    scrub_names(*names, &scrubber.hider);
    return NULL;
}
