#include "record/regions/prctl/region_signs.h"

#include "base/text.h"
#include "os/file.h"
#include "record/regions/prctl/sites.h"

#include <sys/xattr.h>

#define ANY_HEADER_TAG "<sonde/region.h> version "

static char *find_executable(const char *command)
{
    if (strchr(command, '/'))
        return xstrdup(command);
    OWNED(strings) string_vector folders = {0};
    text_split(getenv("PATH") ?: "/bin:/usr/bin", ":", &folders);
    vector_each(folder, &folders) {
        OWNED(free) char *path = xformat("%s/%s", *folder, command);
        if (access(path, X_OK) == 0)
            return TAKE(path);
    }
    return xstrdup(command);
}

static bool is_wrapper(const char *word)
{
    static const char *const wrappers[] = {"chrt",   "env",     "ionice",  "nice",
                                           "nohup",  "numactl", "setarch", "setsid",
                                           "stdbuf", "taskset", "time",    "timeout"};
    for (size_t i = 0; i < ARRAY_SIZE(wrappers); i++)
        if (text_equal(path_base(word), wrappers[i]))
            return true;
    return false;
}

const char *program_behind_wrappers(char *const *command)
{
    for (char *const *word = command; is_wrapper(command[0]) && *word; word++) {
        OWNED(free) char *path = find_executable(*word);
        struct stat status;
        if (!is_wrapper(*word) && stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
            access(path, X_OK) == 0)
            return *word;
    }
    return command[0];
}

static bool is_privileged(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && (status.st_mode & (S_ISUID | S_ISGID) ||
                                        getxattr(path, "security.capability", NULL, 0) > 0);
}

struct region_signs region_signs_of(const char *command)
{
    OWNED(free) char *path = find_executable(command);
    struct region_signs signs = {.is_privileged = is_privileged(path)};
    OWNED(elf_file_close) struct elf_file *file = NULL;
    if (!succeeded(elf_file_open(path, &file)))
        return signs;
    bool can_call = !elf_file_section(file, ".interp") || elf_file_links_function(file, "prctl");
    signs.uses_header = can_call && (elf_file_has_text(file, ".data", ANY_HEADER_TAG) ||
                                     elf_file_has_text(file, ".rodata", ANY_HEADER_TAG));
    enum prctl_use use = signs.uses_header ? PRCTL_FOR_OTHER_ENDS : prctl_use_of(file);
    signs.switches_events = use == PRCTL_SWITCHES_EVENTS;
    signs.may_switch = use == PRCTL_FOR_UNKNOWN_ENDS;
    return signs;
}

bool escapes_tracepoint(const char *command)
{
    OWNED(free) char *path = find_executable(command);
    return is_privileged(path) || elf_file_is_32bit(path);
}
