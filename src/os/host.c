#include "os/host.h"

#include "base/lines.h"
#include "os/file.h"

#include <link.h>
#include <stdio.h>
#include <sys/auxv.h>

struct utsname host_names(void)
{
    struct utsname names = {0};
    uname(&names);
    return names;
}

static struct build_id build_id_in(const char *notes_path)
{
    OWNED(vector) byte_vector notes = {0};
    error_free(file_read(notes_path, &notes));
    return build_id_from_notes(cursor_over((struct bytes){notes.items, notes.count}, false));
}

bool host_kernel_is_before(unsigned major, unsigned minor)
{
    char version[32];
    snprintf(version, sizeof(version), "%u.%u", major, minor);
    return strverscmp(host_names().release, version) < 0;
}

struct build_id host_kernel_build_id(void)
{
    return build_id_in("/sys/kernel/notes");
}

struct build_id host_module_build_id(const char *module)
{
    OWNED(free) char *path = xformat("/sys/module/%s/notes/.note.gnu.build-id", path_base(module));
    return build_id_in(path);
}

char *host_boot_id(void)
{
    return file_first_line("/proc/sys/kernel/random/boot_id");
}

struct bytes host_vdso(void)
{
    const ElfW(Ehdr) *header =
        (const ElfW(Ehdr) *)getauxval(AT_SYSINFO_EHDR); // NOLINT(performance-no-int-to-ptr)
    if (!header)
        return (struct bytes){0};
    return (struct bytes){(const uint8_t *)header,
                          header->e_shoff + (size_t)header->e_shnum * header->e_shentsize};
}

void host_list_modules(host_modules *modules)
{
    OWNED(vector) byte_vector text = {0};
    error_free(file_read("/proc/modules", &text));
    struct cursor file = cursor_over((struct bytes){text.items, text.count}, false);
    for (struct line line; line_next(&file, &line);) {
        struct host_module module = {0};
        struct bytes name = line_word(&line.text);
        snprintf(module.name, sizeof(module.name), "%.*s", (int)name.size, name.data);
        module.size = strtoull((const char *)line_word(&line.text).data, NULL, 10);
        for (int skipped = 0; skipped < 3; skipped++)
            line_word(&line.text);
        module.start = line_hex(&line.text);
        vector_push(modules, module);
    }
}

bool host_shows_kernel_addresses(void)
{
    FILE *table = fopen("/proc/kallsyms", "re");
    char line[1024], type = 0, address[17] = "";
    while (table && type != 't' && type != 'T' && fgets(line, sizeof(line), table))
        sscanf(line, "%16s %c", address, &type);
    if (table)
        fclose(table);
    return address[strspn(address, "0")];
}

char *host_why_addresses_are_hidden(void)
{
    long restriction = file_number("/proc/sys/kernel/kptr_restrict", 0);
    long paranoia = file_number("/proc/sys/kernel/perf_event_paranoid", 2);
    if (restriction >= 2 && geteuid() == 0)
        return xformat("kernel.kptr_restrict is %ld, which hides kernel addresses even from root; "
                       "run `sysctl kernel.kptr_restrict=1`",
                       restriction);
    if (restriction >= 1)
        return xformat("kernel.kptr_restrict is %ld, which hides kernel addresses from this user; "
                       "run `sudo sysctl kernel.kptr_restrict=0%s`",
                       restriction, paranoia > 1 ? " kernel.perf_event_paranoid=1" : "");
    if (paranoia > 1)
        return xformat("kernel.perf_event_paranoid is %ld, which hides kernel addresses from this "
                       "user; run `sudo sysctl kernel.perf_event_paranoid=1`",
                       paranoia);
    return xstrdup("/proc/kallsyms shows no addresses here; in a container, run `docker run "
                   "--cap-add SYSLOG`");
}
