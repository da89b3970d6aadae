#include "record/events/probe.h"

#include "base/text.h"
#include "object/elf/elf_file.h"
#include "os/file.h"
#include "record/events/tracefs.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>

#define PROBE_SYSTEM "sonde_"

static bool is_default_version(const struct elf_file *file, size_t dynamic_index)
{
    struct bytes versions = elf_file_content(file, ".gnu.version");
    struct cursor version = cursor_from(versions, 2 * dynamic_index, file->big_endian);
    return !(cursor_u16(&version) & 0x8000);
}

static struct error *find_function(const struct elf_file *file, const char *name, uint64_t *address)
{
    *address = 0;
    for (int is_dynamic = 0; is_dynamic < 2 && !*address; is_dynamic++) {
        struct elf_symbols symbols = elf_file_symbols(
            file, elf_file_section_of_type(file, is_dynamic ? SHT_DYNSYM : SHT_SYMTAB));
        for (size_t i = 0; i < symbols.count; i++) {
            GElf_Sym symbol;
            if (!text_equal(elf_symbols_get(&symbols, i, &symbol), name) || !symbol.st_shndx ||
                (is_dynamic && !is_default_version(file, i)))
                continue;
            if (GELF_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC)
                return error_new(
                    ERROR_UNSUPPORTED,
                    "%s in %s only chooses an implementation at start-up; probe that one", name,
                    file->path);
            if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC)
                continue;
            if (*address && *address != symbol.st_value)
                return error_new(ERROR_USAGE,
                                 "%s has several functions named %s; give an address, such as "
                                 "%#" PRIx64 " or %#" PRIx64,
                                 file->path, name, *address, symbol.st_value);
            *address = symbol.st_value;
        }
    }
    return *address ? NULL : error_new(ERROR_USAGE, "%s has no function %s", file->path, name);
}

static struct error *locate_in_file(const char *given, char **location)
{
    const char *colon = strrchr(given, ':');
    if (!colon)
        return error_new(ERROR_USAGE, "write a uprobe as uprobe:FILE:FUNCTION");
    OWNED(free) char *named = xstrndup(given, (size_t)(colon - given));
    OWNED(free) char *path = realpath(named, NULL);
    if (!path)
        return error_errno("cannot find %s", named);
    if (strpbrk(path, " \t\n#"))
        return error_new(ERROR_UNSUPPORTED, "tracefs takes no path with a space or # in it");
    OWNED(elf_file_close) struct elf_file *file = NULL;
    TRY(elf_file_open(path, &file));
    uint64_t address = 0;
    if (text_starts(colon + 1, "0x"))
        address = strtoull(colon + 1, NULL, 16);
    else
        TRY(find_function(file, colon + 1, &address));
    uint64_t offset = elf_file_code_offset(file, address);
    if (!offset)
        return error_new(ERROR_USAGE, "%s has no code at %s", path, colon + 1);
    *location = xformat("%s:0x%" PRIx64, path, offset);
    return NULL;
}

bool is_probe_word(const char *word)
{
    return (*word == 'k' || *word == 'u') &&
           (text_starts(word + 1, "probe:") || text_starts(word + 1, "retprobe:"));
}

struct error *probe_parse(const char *word, struct probe *probe)
{
    probe->is_return = text_starts(word + 1, "retprobe:");
    const char *place = strchr(word, ':') + 1;
    probe->control = *word == 'k' ? "kprobe_events" : "uprobe_events";
    if (*word == 'u')
        return locate_in_file(place, &probe->location);
    if (!*place || strpbrk(place, " \t\n#"))
        return error_new(ERROR_USAGE, "write a kprobe as kprobe:FUNCTION");
    probe->location = xstrdup(place);
    return NULL;
}

/* Appending matters: truncating the file would remove everybody's probes. */
static bool send_command(const char *root, const char *control, const char *command)
{
    OWNED(free) char *path = xformat("%s/%s", root, control);
    OWNED(close) int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    return fd >= 0 && write_all(fd, command, strlen(command));
}

static void remove_named(const char *root, const char *control, const char *tracepoint)
{
    OWNED(free) char *command = xformat("-:%s\n", tracepoint);
    send_command(root, control, command);
}

/* Those of a Sonde that was killed. The kernel keeps any that is in use. */
static void remove_abandoned(const char *root, const char *control)
{
    OWNED(strings) string_vector names = {0};
    error_free(tracefs_match(PROBE_SYSTEM "[0-9]*", "probe_[0-9]*", &names));
    vector_each(name, &names) {
        pid_t owner = (pid_t)strtol(*name + strlen(PROBE_SYSTEM), NULL, 10);
        *strchrnul(*name, ':') = '/';
        if (kill(owner, 0) != 0 && errno == ESRCH)
            remove_named(root, control, *name);
    }
}

/*
 * The kprobe and uprobe PMUs would need no tracefs, but their events cannot be inherited: the
 * kernel looks for the probe's name in the memory of the process that forks.
 */
struct error *probe_define(struct probe *probe, char **tracepoint, struct perf_event_attr *attr)
{
    static unsigned serial;
    const char *root;
    TRY(tracefs_root(&root));
    OWNED(free) char *control = xformat("%s/%s", root, probe->control);
    if (access(control, F_OK) != 0)
        return error_new(ERROR_UNSUPPORTED, "this kernel was built without CONFIG_%cPROBE_EVENTS",
                         *probe->control == 'k' ? 'K' : 'U');
    remove_abandoned(root, probe->control);
    replace_string(tracepoint, xformat(PROBE_SYSTEM "%d/probe_%u", getpid(), ++serial));
    OWNED(free)
    char *command = xformat(probe->is_return ? "r:%s %s retval=$retval\n" : "p:%s %s\n",
                            *tracepoint, probe->location);
    if (!send_command(root, probe->control, command))
        return errno == ENOENT || errno == EINVAL
                   ? error_new(ERROR_ABSENT, "the kernel finds nothing at %s that it can probe",
                               probe->location)
                   : error_errno("cannot make a probe at %s", probe->location);
    probe->is_defined = true;
    return tracefs_identify(*tracepoint, attr);
}

void probe_remove(struct probe *probe, const char *tracepoint)
{
    const char *root;
    if (probe->is_defined && succeeded(tracefs_root(&root)))
        remove_named(root, probe->control, tracepoint);
    probe->is_defined = false;
}
