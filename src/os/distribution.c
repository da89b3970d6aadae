#include "os/distribution.h"

#include "base/text.h"
#include "os/file.h"

#include <ctype.h>

enum distribution { ON_OTHER, ON_DEBIAN, ON_UBUNTU, ON_FEDORA, ON_SUSE, ON_ARCH, ON_ALPINE };

static const struct {
    const char *id; /* in ID or ID_LIKE */
    const char *install;
    struct debug_data_advice debug_data;
} distributions[] = {
    [ON_OTHER] = {"",
                  NULL,
                  {"install the C library's debug package", "install the kernel's debug package",
                   "install its debug package, or set DEBUGINFOD_URLS"}},
    [ON_DEBIAN] = {"debian",
                   "sudo apt install",
                   {"sudo apt install libc6-dbg", "sudo apt install linux-image-$(uname -r)-dbg",
                    "install its -dbgsym package, or set DEBUGINFOD_URLS"}},
    [ON_UBUNTU] = {"ubuntu",
                   "sudo apt install",
                   {"sudo apt install libc6-dbg", "sudo apt install linux-image-$(uname -r)-dbgsym",
                    "install its -dbgsym package, or set DEBUGINFOD_URLS"}},
    [ON_FEDORA] = {"fedora",
                   "sudo dnf install",
                   {"sudo dnf debuginfo-install glibc",
                    "sudo dnf debuginfo-install kernel-$(uname -r)",
                    "install its -debuginfo package, or set DEBUGINFOD_URLS"}},
    [ON_SUSE] = {"suse",
                 "sudo zypper install",
                 {"sudo zypper install glibc-debuginfo",
                  "sudo zypper install kernel-default-debuginfo",
                  "install its -debuginfo package, or set DEBUGINFOD_URLS"}},
    [ON_ARCH] = {"arch",
                 "sudo pacman -S",
                 {"install glibc-debug, or set DEBUGINFOD_URLS",
                  "install the kernel's -debug package, or set DEBUGINFOD_URLS",
                  "install its -debug package, or set DEBUGINFOD_URLS"}},
    [ON_ALPINE] = {"alpine",
                   "sudo apk add",
                   {"sudo apk add musl-dbg", "install the kernel's debug package",
                    "install its -dbg package, or set DEBUGINFOD_URLS"}},
};

/* Appends the words of a line such as ID_LIKE="rhel fedora". */
static void add_ids(const char *text, const char *key, string_vector *ids)
{
    OWNED(strings) string_vector lines = {0};
    text_split(text, "\n", &lines);
    vector_each(line, &lines)
        if (text_starts(*line, key))
            text_split(*line + strlen(key), "\"' ", ids);
}

static enum distribution own_distribution(void)
{
    OWNED(vector) byte_vector text = {0};
    OWNED(strings) string_vector ids = {0};
    if (!succeeded(file_read("/etc/os-release", &text)) || !text.count)
        return ON_OTHER;
    add_ids((const char *)text.items, "ID=", &ids);
    add_ids((const char *)text.items, "ID_LIKE=", &ids);
    vector_each(id, &ids)
        for (enum distribution known = ON_DEBIAN; known < ARRAY_SIZE(distributions); known++)
            if (text_equal(*id, distributions[known].id))
                return known;
    return ON_OTHER;
}

const struct debug_data_advice *distribution_debug_data(void)
{
    return &distributions[own_distribution()].debug_data;
}

/* Debian's policy: libZydis.so.4.0 is in libzydis4.0. */
static char *debian_package(const char *soname)
{
    const char *suffix = strstr(soname, ".so.") ?: strchr(soname, '\0');
    char *name = xformat("%.*s%s", (int)(suffix - soname), soname, *suffix ? suffix + 4 : "");
    for (char *letter = name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return name;
}

char *distribution_install_library(const char *soname, const char *project)
{
    enum distribution own = own_distribution();
    OWNED(free)
    char *package = own == ON_DEBIAN || own == ON_UBUNTU ? debian_package(soname)
                    : own == ON_FEDORA || own == ON_SUSE ? xformat("'%s()(64bit)'", soname)
                    : own == ON_ALPINE                   ? xformat("so:%s", soname)
                                                         : xstrdup(project);
    return xformat("%s %s", distributions[own].install ?: "install", package);
}
