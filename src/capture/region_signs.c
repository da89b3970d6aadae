#include "capture/region_signs.h"

#include "base/file.h"
#include "base/text.h"
#include "object/elf_file.h"

#include <sonde/region.h>
#include <sys/xattr.h>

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

static bool has_text(struct bytes content, const char *text)
{
    return content.size && memmem(content.data, content.size, text, strlen(text) + 1);
}

static bool refers_to_prctl(const struct elf_file *file)
{
    /* A static PIE has a dynamic table too, but an empty one. */
    struct elf_symbols symbols = elf_file_symbols(file, elf_file_section_of_type(file, SHT_DYNSYM));
    if (!elf_file_section(file, ".interp"))
        symbols = elf_file_symbols(file, elf_file_section_of_type(file, SHT_SYMTAB));
    GElf_Sym symbol;
    for (size_t i = 0; i < symbols.count; i++)
        if (text_equal(elf_symbols_get(&symbols, i, &symbol), "prctl"))
            return true;
    return false;
}

enum region_sign region_sign_of(const char *command)
{
    OWNED(free) char *path = find_executable(command);
    struct stat status;
    if (stat(path, &status) != 0)
        return SIGN_NONE;
    if (status.st_mode & (S_ISUID | S_ISGID) || getxattr(path, "security.capability", NULL, 0) > 0)
        return SIGN_PRIVILEGED;
    OWNED(elf_file_close) struct elf_file *file = NULL;
    if (!succeeded(elf_file_open(path, &file)))
        return SIGN_NONE;
    bool has_prctl = refers_to_prctl(file);
    if ((has_prctl || !elf_file_section(file, ".interp")) &&
        has_text(elf_file_content(file, ".rodata"), SONDE_REGION_TAG))
        return SIGN_HEADER;
    return has_prctl ? SIGN_PRCTL : SIGN_NONE;
}
