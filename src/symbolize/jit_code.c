#include "symbolize/jit_code.h"

#include "base/limits.h"
#include "object/jit.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/host.h"
#include "symbolize/module_names.h"

#include <fcntl.h>

#define MAX_JIT_FILE_SIZE (8 * GIB)
#define NAMED_OFFSET (UINT64_C(1) << 63)
/* File times are coarser than the clock. */
#define FILE_TIME_SLACK (20 * NS_PER_MS)
/* perf finishes its file some time after the last sample. */
#define FINISHING_SLACK (60 * NS_PER_S)
/* Earlier than any file. */
#define UNKNOWN_BIRTH 1

static bool is_on_monotonic_clock(const struct header *header)
{
    const struct perf_event_attr *attr = &header->events.items[0]->attr;
    return attr->use_clockid && attr->clockid == CLOCK_MONOTONIC;
}

static bool read_or_warn(struct module *module, const char *path, byte_vector *content)
{
    OWNED(error_free) struct error *error = file_read_regular(path, MAX_JIT_FILE_SIZE, content);
    if (error)
        module->names->advice.warning = arena_string(&module->names->text, error->message);
    return !error;
}

static void forget_names(struct module *module, const char *why)
{
    name_table_cleanup(&module->names->table);
    module->names->table = (struct name_table){0};
    module->names->origin = NULL;
    module->names->advice.warning = why;
}

static uint32_t prescanned(const struct modules *modules, uint64_t key)
{
    const struct prescan *prescan =
        modules->prescan ? modules->prescan(modules->prescan_context) : NULL;
    return map_get(prescan ? &prescan->jit_instances : &modules->jit_instances, key);
}

static bool has_ended_in_recording(const struct module *module)
{
    return prescanned(module->owner, jit_exit_key(module->jit->pid)) == module->jit->instance;
}

static uint64_t boot_wall_time(void)
{
    return clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME);
}

uint64_t birth_of_live(int32_t pid)
{
    enum { START_TIME_FIELD = 22 };
    OWNED(free) char *path = xformat("/proc/%d/stat", pid);
    OWNED(free) char *line = file_first_line(path);
    const char *at = line ? strrchr(line, ')') : NULL;
    for (int field = 2; at && field < START_TIME_FIELD; field++)
        at = strchr(at + 1, ' ');
    return at ? boot_wall_time() +
                    strtoull(at, NULL, 10) * (NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK))
              : 0;
}

/* Each process has its code at other addresses, by chance. */
static bool names_code_of(const struct module *module, const struct name_table *names)
{
    for (; module; module = module->jit->parent)
        vector_each(range, &names->ranges)
            if (range->start >= module->jit->start && range->start < module->jit->end)
                return true;
    return false;
}

bool jit_code_seems_foreign(const struct module *module)
{
    return module->names->table.ranges.count && !module->names->are_carried &&
           !names_code_of(module, &module->names->table);
}

/*
 * A JVM writes its map when it is asked to or exits, which may be long after the recording. Such a
 * file is the recorded process's unless another has had the pid by then.
 */
static bool is_of_later_process(const struct module *module, uint64_t written)
{
    uint64_t until = module->owner->recorded_until, live = birth_of_live(module->jit->pid);
    if (live && live <= until)
        return false;
    uint64_t successor = live ?: boot_wall_time();
    return (successor > until && written + FILE_TIME_SLACK > successor) ||
           !names_code_of(module, &module->names->table);
}

static uint64_t file_time(struct statx_timestamp time)
{
    return (uint64_t)time.tv_sec * NS_PER_S + time.tv_nsec;
}

static bool read_dump(struct module *module, struct bytes content)
{
    if (!succeeded(jit_read_dump(&module->names->table, content,
                                 is_on_monotonic_clock(module->owner->header))))
        return false;
    module->names->origin = module->jit->dump_path;
    module->names->advice.warning = NULL; /* about a file that was passed over */
    return true;
}

static bool read_map(struct module *module, struct bytes content)
{
    bool is_whole = jit_read_perf_map(&module->names->table, content);
    module->names->origin = module->path;
    module->names->advice.warning =
        is_whole ? NULL : "a line of its map is past the limit of 1 MiB";
    return true;
}

/* Another process with the same pid, earlier or later, leaves a file of the same name. */
static bool read_if_own(struct module *module, const char *path, uint64_t born,
                        bool (*read)(struct module *module, struct bytes content))
{
    struct statx status;
    if (!path || statx(AT_FDCWD, path, 0, STATX_MTIME | STATX_BTIME, &status) != 0)
        return false;
    uint64_t written = file_time(status.stx_mtime), until = module->owner->recorded_until;
    bool is_late = born && until && written > until + NS_PER_S;
    bool is_new = (status.stx_mask & STATX_BTIME) && file_time(status.stx_btime) > until + NS_PER_S;
    /* Current perf may give no times, but a process that started in a recording is younger. A
     * copy that has kept its date is born after it. */
    uint64_t from = module->jit->born ? module->owner->recorded_from : 0;
    bool is_undated = born == UNKNOWN_BIRTH && from > FINISHING_SLACK && from < until;
    if (written + FILE_TIME_SLACK < (is_undated ? from - FINISHING_SLACK : born)) {
        module->names->advice.warning =
            "its file is older than the process, so another process with the same pid wrote it";
        return false;
    }
    OWNED(vector) byte_vector content = {0};
    if (!read_or_warn(module, path, &content) ||
        !read(module, (struct bytes){content.items, content.count}))
        return false;
    uint64_t began = MIN(module->owner->recorded_from ?: until, until); /* a copy is born late */
    /* A jitdump needs no such care: the recording shows that the process mapped it. */
    if (born == UNKNOWN_BIRTH && read == read_map && written < began &&
        names_code_of(module, &module->names->table))
        module->names->advice.warning =
            "its map is older than the recording, which does not say when the process started, so "
            "an earlier process with the same pid may have written it";
    if (!is_late ||
        !(has_ended_in_recording(module) ? is_new : is_of_later_process(module, written)))
        return true;
    forget_names(module, "its file is newer than the recording, and another process with the same "
                         "pid wrote it");
    return false;
}

void jit_code_load(struct module *module, const char *map_path, const char *dump_path,
                   uint64_t born)
{
    if (!read_if_own(module, dump_path, born, read_dump))
        read_if_own(module, map_path, born, read_map);
    name_table_sort(&module->names->table);
}

bool jit_code_claim(struct module *module)
{
    bool was_bound = module->names->is_bound;
    module->names->is_bound = true;
    return !was_bound;
}

void jit_code_restart(struct module *module)
{
    jit_code_claim(module);
    name_table_cleanup(&module->names->table);
    module->names->table = (struct name_table){0};
}

/* Of a process that ran before the recording began: the recorder noted it, or it still lives. */
static uint64_t birth_before_recording(const struct module *module)
{
    uint64_t noted = json_count_at(module->owner->header->facts.jit_births, module->key);
    if (noted)
        return noted;
    uint64_t until = module->owner->recorded_until, live = birth_of_live(module->jit->pid);
    return !until || live <= until ? live : 0;
}

/* The earliest wall time at which the process can have started, or UNKNOWN_BIRTH. */
static uint64_t earliest_birth(const struct module *module)
{
    const struct header *header = module->owner->header;
    if (!module->jit->born)
        return birth_before_recording(module) ?: UNKNOWN_BIRTH;
    if (header->reference_wall_time)
        return header->reference_wall_time + module->jit->born - header->reference_clock_time;
    uint64_t age = header->last_sample_time - module->jit->born + FINISHING_SLACK;
    bool can_tell =
        header->last_sample_time >= module->jit->born && module->owner->recorded_until > age;
    return can_tell ? module->owner->recorded_until - age : UNKNOWN_BIRTH;
}

int32_t innermost_pid(int32_t pid)
{
    OWNED(free) char *path = xformat("/proc/%d/status", pid);
    OWNED(vector) byte_vector status = {0};
    char *line = succeeded(file_read(path, &status)) && status.items
                     ? strstr((char *)status.items, "\nNSpid:")
                     : NULL;
    if (!line)
        return pid;
    *strchrnul(line + 1, '\n') = '\0';
    const char *last = strrchr(line, '\t');
    return last ? (int32_t)strtol(last, NULL, 10) : pid;
}

static bool was_written_over(const struct module *module)
{
    const struct modules *modules = module->owner;
    if (module->jit->instance < prescanned(modules, (uint32_t)module->jit->pid))
        return true;
    struct stat status;
    return modules->recorded_until && stat(module->names->origin, &status) == 0 &&
           timespec_ns(status.st_mtim) > modules->recorded_until + NS_PER_S &&
           has_ended_in_recording(module);
}

static void load_from_live_container(struct module *module)
{
    int32_t pid = module->jit->pid;
    char *map = arena_format(&module->names->text, "/proc/%d/root/tmp/perf-%d.map", pid,
                             innermost_pid(pid));
    char *dump = module->jit->dump_path ? arena_format(&module->names->text, "/proc/%d/root%s", pid,
                                                       module->jit->dump_path)
                                        : NULL;
    jit_code_load(module, map, dump, earliest_birth(module));
}

void jit_code_find(struct module *module)
{
    const struct store_options *options = store_options(module->owner->store);
    if (options->symfs) {
        OWNED(free) char *map = xformat("%s%s", options->symfs, module->path);
        OWNED(free)
        char *dump =
            module->jit->dump_path ? xformat("%s%s", options->symfs, module->jit->dump_path) : NULL;
        jit_code_load(module, map, dump, 0);
    }
    if (module->names->origin)
        return;
    if (options->hostname && !text_equal(options->hostname, host_names().nodename)) {
        module->names->advice.warning =
            module->names->advice.warning ?: "it was recorded on another machine";
        return;
    }
    jit_code_load(module, module->path, module->jit->dump_path, earliest_birth(module));
    if (!module->names->origin)
        load_from_live_container(module);
    if (module->names->origin && was_written_over(module))
        forget_names(module, "a later program with the same pid wrote over its file");
}

/* HotSpot pads its addresses with zeroes. It writes its whole map anew, where others append. */
static bool is_later_map_of_jvm(const struct module *module)
{
    OWNED(close) int fd = -1;
    struct stat status;
    char start[8] = "";
    return module->owner->recorded_until && succeeded(file_open_regular(module->path, &fd)) &&
           fstat(fd, &status) == 0 &&
           timespec_ns(status.st_mtim) + FILE_TIME_SLACK > module->owner->recorded_until &&
           read(fd, start, sizeof(start) - 1) > 0 && text_starts(start, "0x0000");
}

void jit_code_supplement(struct module *module)
{
    if (module->jit->dump_path || !is_later_map_of_jvm(module))
        return;
    OWNED(name_table) struct name_table carried = module->names->table;
    const char *origin = module->names->origin;
    module->names->table = (struct name_table){0};
    module->names->origin = NULL;
    jit_code_find(module);
    if (!module->names->origin) {
        module->names->origin = origin;
        module->names->advice.warning = NULL;
    }
    vector_each(range, &carried.ranges)
        name_table_copy_range(&module->names->table, &carried, range);
    name_table_sort(&module->names->table);
}

uint64_t jit_code_offset(const struct module *module, uint64_t address, uint64_t time)
{
    const struct named_range *range = name_table_find(&module->names->table, address, time, NULL);
    if (!range || address - range->start > UINT32_MAX)
        return address & ~NAMED_OFFSET;
    return NAMED_OFFSET | (uint64_t)(range - module->names->table.ranges.items) << 32 |
           (address - range->start);
}

bool jit_code_is_named(uint64_t offset)
{
    return offset & NAMED_OFFSET;
}

const struct named_range *jit_code_range(const struct module *module, uint64_t offset,
                                         uint64_t *address)
{
    size_t index = (offset & ~NAMED_OFFSET) >> 32;
    const struct named_range *range =
        (offset & NAMED_OFFSET) && index < module->names->table.ranges.count
            ? &module->names->table.ranges.items[index]
            : NULL;
    *address = range ? range->start + (uint32_t)offset : offset;
    return range;
}
