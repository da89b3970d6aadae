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

/* Finds the call's number on its way to syscall(), or to the kernel in a static program. */
static bool has_raw_prctl(const struct elf_file *file, const char *instructions, size_t size)
{
    struct bytes code = elf_file_content(file, ".text");
    return file->machine == EM_X86_64 && code.size &&
           memmem(code.data, code.size, instructions, size);
}

static bool has_symbol(const struct elf_file *file, const char *name)
{
    /* A static PIE has a dynamic table too, but an empty one. */
    struct elf_symbols symbols = elf_file_symbols(file, elf_file_section_of_type(file, SHT_DYNSYM));
    if (!elf_file_section(file, ".interp"))
        symbols = elf_file_symbols(file, elf_file_section_of_type(file, SHT_SYMTAB));
    GElf_Sym symbol;
    for (size_t i = 0; i < symbols.count; i++)
        if (text_equal(elf_symbols_get(&symbols, i, &symbol), name))
            return true;
    return false;
}

static bool refers_to_prctl(const struct elf_file *file)
{
    static const char to_function[] = "\xbf\x9d\0\0\0";       /* mov $157, %edi */
    static const char to_kernel[] = "\xb8\x9d\0\0\0\x0f\x05"; /* mov $157, %eax; syscall */
    return has_symbol(file, "prctl") ||
           (has_symbol(file, "syscall") &&
            has_raw_prctl(file, to_function, sizeof(to_function) - 1)) ||
           (!elf_file_section(file, ".interp") &&
            has_raw_prctl(file, to_kernel, sizeof(to_kernel) - 1));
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
