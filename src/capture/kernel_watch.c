#include "capture/kernel_watch.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/lines.h"
#include "base/pack.h"

#define CHANGING_MODULE "[module_being_replaced]"
#define POLL_INTERVAL (50 * NS_PER_MS)
/* kallsyms does not say where the last BPF program ends. */
enum { LARGEST_BPF_PROGRAM = 64 << 10 };

static struct module *emit_mapping(struct kernel_watch *watch, struct mapping_record mapping,
                                   uint64_t time, byte_vector *records)
{
    mapping.pid = -1;
    mapping.in_kernel = mapping.is_code = true;
    mapping_encode(records, &mapping, watch->attr,
                   &(struct record_origin){.pid = -1, .time = time});
    return modules_for_mapping(watch->modules, &mapping);
}

static void bind_symbols(struct module *module, const struct symbol_table *functions)
{
    module->is_bound = true;
    module->kernel_symbols = module->kernel_symbols ?: functions;
    module->kernel_symbols_base = module->start;
}

static bool is_module_file(struct bytes path, const char *name)
{
    const uint8_t *slash = memrchr(path.data, '/', path.size), *at = slash ? slash + 1 : path.data,
                  *end = path.data + path.size;
    for (; at < end && *name && (*at == '-' ? '_' : *at) == *name; at++)
        name++;
    return !*name && end - at > 3 && memcmp(at, ".ko", 3) == 0;
}

/* Its file if that can be checked by build-id, for source lines. Otherwise "[name]". */
static char *module_path(struct kernel_watch *watch, const char *name, const struct build_id *id)
{
    OWNED(free) char *folder = xformat("/lib/modules/%s", host_names().release);
    OWNED(free) char *index = xformat("%s/modules.dep", folder);
    if (!watch->module_paths.items)
        error_free(file_read(index, &watch->module_paths));
    struct cursor file =
        cursor_over((struct bytes){watch->module_paths.items, watch->module_paths.count}, false);
    for (struct line line; id->size && line_next(&file, &line);) {
        struct bytes path = line_word(&line.text);
        if (path.size && is_module_file(path, name))
            return xformat("%s/%.*s", folder, (int)path.size - 1, path.data);
    }
    return xformat("[%s]", name);
}

/* Since Linux 6.4 a module's listed size includes parts that lie elsewhere. */
static uint64_t room_at(const watched_modules *loaded, uint64_t start, uint64_t size)
{
    vector_each(other, loaded)
        if (other->listed.start > start)
            size = MIN(size, other->listed.start - start);
    return size;
}

static void emit_module(struct kernel_watch *watch, const watched_modules *loaded,
                        const struct host_module *listed, uint64_t time, byte_vector *records)
{
    struct build_id id = host_module_build_id(listed->name);
    OWNED(free) char *path = module_path(watch, listed->name, &id);
    struct mapping_record mapping = {.start = listed->start,
                                     .length = room_at(loaded, listed->start, listed->size),
                                     .build_id = id,
                                     .path = path};
    bind_symbols(emit_mapping(watch, mapping, time, records),
                 kallsyms_functions(*vector_last(&watch->snapshots), listed->name));
}

static void list_loaded(watched_modules *loaded)
{
    OWNED(vector) host_modules listed = {0};
    host_list_modules(&listed);
    vector_each(module, &listed) {
        OWNED(free) char *path = xformat("/sys/module/%s", module->name);
        struct stat status;
        if (module->start)
            vector_push(loaded, {*module, stat(path, &status) == 0 ? status.st_ino : 0});
    }
}

static void emit_bpf_programs(const struct kernel_watch *watch, const struct symbol_table *programs,
                              byte_vector *records)
{
    vector_each(program, &programs->symbols) {
        size_t begin = record_begin(records, PERF_RECORD_KSYMBOL, 0);
        pack_u64(records, program->start);
        pack_u32(records,
                 (uint32_t)room_at(&watch->loaded, program->start,
                                   MIN(program->end - program->start, LARGEST_BPF_PROGRAM)));
        pack_u16(records, PERF_RECORD_KSYMBOL_TYPE_BPF);
        pack_u16(records, 0);
        pack_string(records, program->name, 8);
        record_end(records, begin, watch->attr, &(struct record_origin){.pid = -1});
    }
}

static void note_hidden(json_t *section, struct bytes text, const struct error *fault)
{
    OWNED(free)
    char *why = host_shows_kernel_addresses()
                    ? xformat("/proc/kallsyms is unusable: %s", fault->message)
                    : host_why_addresses_are_hidden();
    OWNED(free) char *boot = host_boot_id();
    json_put(section, "kernel_hidden", json_text(why));
    json_put(section, "boot_id", json_text(boot));
    if (text.size)
        json_put(section, "kernel_fingerprint", json_address(kallsyms_fingerprint(text)));
}

void kernel_watch_start(struct kernel_watch *watch, struct modules *modules,
                        const struct perf_event_attr *attr, json_t *section, byte_vector *records)
{
    *watch = (struct kernel_watch){modules, attr, .looked_at = clock_ns(CLOCK_MONOTONIC)};
    list_loaded(&watch->loaded);
    OWNED(vector) byte_vector text = {0};
    struct kallsyms *table = NULL;
    OWNED(error_free)
    struct error *fault = file_read("/proc/kallsyms", &text)
                              ?: kallsyms_parse((struct bytes){text.items, text.count}, &table);
    const char *reference = !table || kallsyms_address(table, "_text") ? "_text" : "_stext";
    OWNED(free) char *path = xformat(KERNEL_PATH "%s", reference);
    struct mapping_record kernel = {.path = path, .build_id = host_kernel_build_id()};
    if (fault) {
        note_hidden(section, (struct bytes){text.items, text.count}, fault);
        bind_symbols(emit_mapping(watch, kernel, 0, records), NULL);
        return;
    }
    vector_push(&watch->snapshots, table);
    kernel.start = kernel.file_offset = kallsyms_address(table, reference);
    kernel.length = kallsyms_address(table, "_etext") - kernel.start;
    bind_symbols(emit_mapping(watch, kernel, 0, records), kallsyms_functions(table, NULL));
    vector_each(module, &watch->loaded)
        emit_module(watch, &watch->loaded, &module->listed, 0, records);
    if (kallsyms_functions(table, "bpf"))
        emit_bpf_programs(watch, kallsyms_functions(table, "bpf"), records);
}

static bool has_load(const watched_modules *loaded, const struct watched_module *module)
{
    vector_each(known, loaded)
        if (known->load_id == module->load_id && known->listed.start == module->listed.start &&
            text_equal(known->listed.name, module->listed.name))
            return true;
    return false;
}

static bool overlap(const struct host_module *a, const struct host_module *b)
{
    return a->start < b->start + b->size && b->start < a->start + a->size;
}

void kernel_watch_poll(struct kernel_watch *watch, byte_vector *records)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (!watch->snapshots.count || now - watch->looked_at < POLL_INTERVAL)
        return;
    watched_modules loaded = {0};
    OWNED(vector) host_modules gone = {0};
    list_loaded(&loaded);
    uint64_t seen_at = clock_ns(CLOCK_MONOTONIC);
    /* Since the last look, an address may have belonged to the old module or to a new one. */
    vector_each(module, &watch->loaded) {
        if (has_load(&loaded, module))
            continue;
        vector_push(&gone, module->listed);
        struct mapping_record doubtful = {
            .start = module->listed.start,
            .length = room_at(&watch->loaded, module->listed.start, module->listed.size),
            .path = CHANGING_MODULE};
        bind_symbols(emit_mapping(watch, doubtful, watch->looked_at, records), NULL);
    }
    struct kallsyms *table = NULL;
    vector_each(module, &loaded) {
        if (has_load(&watch->loaded, module))
            continue;
        if (!table && succeeded(kallsyms_load("/proc/kallsyms", &table)))
            vector_push(&watch->snapshots, table);
        bool is_reused = false;
        vector_each(old, &gone)
            is_reused |= overlap(old, &module->listed);
        if (table)
            emit_module(watch, &loaded, &module->listed, is_reused ? seen_at : watch->looked_at,
                        records);
    }
    vector_free(&watch->loaded);
    watch->loaded = loaded;
    watch->looked_at = now;
}

void kernel_watch_cleanup(struct kernel_watch *watch)
{
    vector_each(table, &watch->snapshots)
        kallsyms_free(*table);
    vector_free(&watch->snapshots);
    vector_free(&watch->loaded);
    vector_free(&watch->module_paths);
}
