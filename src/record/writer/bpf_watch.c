#include "record/writer/bpf_watch.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "os/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

enum { MAX_FUNCTIONS = 256, MAX_PROGRAM_SIZE = 64 << 10, MAX_TRAMPOLINE_SIZE = 4 << 10 };

#if WITH_BPF

#include <bpf/bpf.h>

/* In ascending order. False if this user may not ask. */
static bool list_programs(u32_vector *programs)
{
    for (uint32_t id = 0; bpf_prog_get_next_id(id, &id) == 0;)
        vector_push(programs, id);
    return errno == ENOENT;
}

static void add_functions(struct bpf_watch *watch, uint32_t program)
{
    OWNED(close) int fd = bpf_prog_get_fd_by_id(program);
    uint64_t starts[MAX_FUNCTIONS] = {0}, tags[MAX_FUNCTIONS] = {0};
    uint32_t lengths[MAX_FUNCTIONS] = {0};
    struct bpf_prog_info info;
    memset(&info, 0, sizeof(info));
    info.nr_jited_ksyms = info.nr_jited_func_lens = info.nr_prog_tags = MAX_FUNCTIONS;
    info.jited_ksyms = (uintptr_t)starts;
    info.jited_func_lens = (uintptr_t)lengths;
    info.prog_tags = (uintptr_t)tags;
    if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){sizeof(info)}) != 0)
        return;
    uint64_t age = clock_ns(CLOCK_BOOTTIME) - info.load_time, now = clock_ns(CLOCK_MONOTONIC);
    for (size_t i = 0; i < MAX_FUNCTIONS && starts[i] && lengths[i]; i++) {
        struct bpf_function function = {program, lengths[i], starts[i], now - MIN(age, now), ""};
        /* The kernel's own spelling where a program has no BTF. */
        const char *name = i ? "F" : info.name;
        snprintf(function.name, sizeof(function.name), "bpf_prog_%016" PRIx64 "%s%.15s",
                 be64toh(tags[i]), *name ? "_" : "", name);
        vector_push(&watch->functions, function);
    }
}

#else

/* As for a user who may not ask: kallsyms still names the programs, though without their sizes. */
static bool list_programs(u32_vector *programs)
{
    (void)programs;
    return false;
}

static void add_functions(struct bpf_watch *watch, uint32_t program)
{
    (void)watch, (void)program;
}

#endif

static void emit(const struct bpf_watch *watch, struct ksymbol_record symbol, uint64_t time,
                 byte_vector *records)
{
    ksymbol_record_encode(records, &symbol, watch->attr,
                          &(struct record_origin){.pid = -1, .time = time});
}

static struct ksymbol_record record_of(const struct bpf_function *function)
{
    return (struct ksymbol_record){
        .start = function->start, .length = function->length, .name = function->name};
}

void bpf_watch_start(struct bpf_watch *watch, const struct perf_event_attr *attr,
                     byte_vector *records)
{
    *watch = (struct bpf_watch){attr, .looked_at = clock_ns(CLOCK_MONOTONIC)};
    watch->may_ask = list_programs(&watch->programs);
    vector_each(program, &watch->programs)
        add_functions(watch, *program);
    vector_each(function, &watch->functions) {
        function->loaded_at = 0;
        emit(watch, record_of(function), 0, records);
    }
}

/* kallsyms gives no sizes, and leaves out the classic filters that lie between its programs. */
static void describe_unsized(const struct bpf_watch *watch, const struct symbol_entry *symbol,
                             byte_vector *records)
{
    bool is_program = text_starts(symbol->name, "bpf_prog_");
    if (is_program && watch->may_ask)
        return;
    OWNED(free)
    char *name = xformat("%s%s", symbol->name, is_program ? " [ambiguous: code after it]" : "");
    uint64_t most =
        is_program ? MAX_PROGRAM_SIZE : MAX_TRAMPOLINE_SIZE - symbol->start % MAX_TRAMPOLINE_SIZE;
    emit(watch,
         (struct ksymbol_record){.start = symbol->start,
                                 .length = (uint32_t)MIN(symbol->end - symbol->start, most),
                                 .name = name},
         0, records);
}

void bpf_watch_describe(const struct bpf_watch *watch, const struct symbol_table *listed,
                        byte_vector *records)
{
    vector_each(symbol, &listed->symbols)
        describe_unsized(watch, symbol, records);
    vector_each(function, &watch->functions) {
        struct ksymbol_record symbol = record_of(function);
        const struct symbol_entry *named = symbol_table_find(listed, symbol.start).best;
        /* kallsyms has the whole name, from BTF. The tag shows that it is the same program. */
        if (function->loaded_at || !named || named->start != symbol.start ||
            text_equal(named->name, symbol.name) ||
            strncmp(named->name, symbol.name, strlen("bpf_prog_0123456789abcdef")) != 0)
            continue;
        symbol.name = named->name;
        emit(watch, symbol, 0, records);
    }
}

/* When they went is not known, so their names end at the last look. */
static void drop_unloaded(struct bpf_watch *watch, const u32_vector *programs, byte_vector *records)
{
    size_t kept = 0;
    vector_each(function, &watch->functions) {
        struct ksymbol_record symbol = record_of(function);
        symbol.is_removal = !vector_has(programs, function->program);
        if (symbol.is_removal)
            emit(watch, symbol, watch->looked_at, records);
        else
            watch->functions.items[kept++] = *function;
    }
    watch->functions.count = kept;
}

static void add_loaded(struct bpf_watch *watch, const u32_vector *programs, byte_vector *records)
{
    size_t known = watch->functions.count;
    vector_each(program, programs)
        if (!vector_has(&watch->programs, *program))
            add_functions(watch, *program);
    /* The kernel's own record, if there is one, comes just after this and replaces it. */
    for (size_t i = known; i < watch->functions.count; i++)
        emit(watch, record_of(&watch->functions.items[i]),
             MAX(watch->functions.items[i].loaded_at, watch->looked_at + 1), records);
}

static bool are_same(const u32_vector *a, const u32_vector *b)
{
    return a->count == b->count &&
           (!a->count || memcmp(a->items, b->items, a->count * sizeof(*a->items)) == 0);
}

void bpf_watch_poll(struct bpf_watch *watch, byte_vector *records)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    u32_vector programs = {0};
    if (watch->may_ask && list_programs(&programs) && !are_same(&programs, &watch->programs)) {
        drop_unloaded(watch, &programs, records);
        add_loaded(watch, &programs, records);
    }
    vector_free(&watch->programs);
    watch->programs = programs;
    watch->looked_at = now;
}

void bpf_watch_cleanup(struct bpf_watch *watch)
{
    vector_free(&watch->programs);
    vector_free(&watch->functions);
}
