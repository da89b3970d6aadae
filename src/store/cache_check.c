#include "store/cache_check.h"

#include "base/notes.h"
#include "base/text.h"
#include "os/file.h"
#include "os/host.h"
#include "store/store.h"

static bool is_cut_short(const struct elf_file *file)
{
    GElf_Ehdr header;
    if (!gelf_getehdr(file->elf, &header) ||
        header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize > file->image.size)
        return true;
    vector_each(section, &file->sections)
        if (section->header.sh_type != SHT_NOBITS &&
            section->header.sh_offset + section->header.sh_size > file->image.size)
            return true;
    return false;
}

static struct error *add_kernel_table(const char *path, char **key)
{
    OWNED(kallsyms_free) struct kallsyms *table = NULL;
    TRY(kallsyms_load(path, &table));
    OWNED(vector) byte_vector running = {0};
    struct build_id id = host_kernel_build_id();
    error_free(file_read("/proc/kallsyms", &running));
    if (!id.size || kallsyms_fingerprint(kallsyms_text(table)) !=
                        kallsyms_fingerprint((struct bytes){running.items, running.count}))
        return error_new(ERROR_UNSUPPORTED,
                         "%s: not the running kernel's table, and a table does not say whose it "
                         "is; pass it to --kallsyms instead",
                         path);
    *key = xstrdup(build_id_text(&id).hex);
    return cache_put(*key, ROLE_KALLSYMS, &(struct cache_item){.content = kallsyms_text(table)});
}

static bool looks_like_kernel_table(const char *path)
{
    OWNED(close) int fd = -1;
    char start[64] = "";
    return succeeded(file_open_regular(path, &fd)) && read(fd, start, sizeof(start) - 1) > 0 &&
           strspn(start, "0123456789abcdef") >= 8;
}

struct error *cache_add_file(const char *path, char **key)
{
    if (looks_like_kernel_table(path))
        return add_kernel_table(path, key);
    OWNED(elf_file_close) struct elf_file *file = NULL;
    TRY(elf_file_open(path, &file));
    if (is_cut_short(file))
        return error_new(ERROR_CORRUPT, "%s: the file is cut short", path);
    if (!file->build_id.size && elf_file_is_debug_only(file))
        return error_new(ERROR_UNSUPPORTED,
                         "%s: a debug file without a build-id cannot be matched to a program",
                         path);
    *key =
        file->build_id.size ? xstrdup(build_id_text(&file->build_id).hex) : store_content_id(file);
    TRY(error_in(path, cache_put(*key, elf_file_is_debug_only(file) ? ROLE_DEBUG : ROLE_BINARY,
                                 &(struct cache_item){file->image, elf_file_is_mapped(file),
                                                      .origin = path})));
    OWNED(free) char *full_path = realpath(path, NULL);
    cache_note_path(*key, full_path ?: path);
    return NULL;
}

static struct error *check_content(const char *path, const char *key, const char *role)
{
    OWNED(kallsyms_free) struct kallsyms *table = NULL;
    if (text_equal(role, ROLE_KALLSYMS))
        return kallsyms_load(path, &table);
    OWNED(elf_file_close) struct elf_file *file = NULL;
    TRY(elf_file_open(path, &file));
    if (is_cut_short(file))
        return error_new(ERROR_CORRUPT, "%s: the file is cut short", path);
    /* Split and shared debug data have ids of their own. perf pads short ids with zeroes. */
    struct build_id_text id = build_id_text(&file->build_id);
    if (!text_starts(role, "dw") && !text_starts(key, "content-") &&
        (!*id.hex || !text_starts(key, id.hex)))
        return error_new(ERROR_CORRUPT, "%s: another build (build-id %s)", path,
                         *id.hex ? id.hex : "none");
    return NULL;
}

struct error *cache_check_file(const struct cache_file *file)
{
    TRY(check_content(file->path, file->key, file->role));
    OWNED(mapped) struct bytes content = {0};
    TRY(file_map_path(file->path, &content));
    return cache_is_intact(file->key, file->role, content)
               ? NULL
               : error_new(ERROR_CORRUPT, "%s: its checksum has changed", file->path);
}

static size_t check_perf_entry(const char *folder, const char *key, string_vector *faults)
{
    static const char *const roles[] = {ROLE_BINARY, ROLE_DEBUG, ROLE_KALLSYMS, "vdso"};
    size_t checked = 0;
    for (size_t i = 0; i < ARRAY_SIZE(roles); i++) {
        OWNED(free) char *path = xformat("%s/%s", folder, roles[i]);
        OWNED(error_free) struct error *fault = check_content(path, key, roles[i]);
        checked += !fault || fault->kind != ERROR_ABSENT;
        if (fault && fault->kind != ERROR_ABSENT)
            note_add(faults, "%s", fault->message);
    }
    return checked;
}

/* Entries are folders named by build-id, under the path of the file that they hold. */
static size_t check_perf_folder(const char *folder, unsigned depth, string_vector *faults)
{
    OWNED(strings) string_vector names = {0};
    directory_list(folder, &names);
    size_t checked = 0;
    vector_each(name, &names) {
        OWNED(free) char *path = xformat("%s/%s", folder, *name);
        struct stat status;
        if (lstat(path, &status) != 0 || !S_ISDIR(status.st_mode))
            continue;
        if (is_build_id_text(*name))
            checked += check_perf_entry(path, *name, faults);
        if (depth)
            checked += check_perf_folder(path, depth - 1, faults);
    }
    return checked;
}

size_t perf_cache_check(string_vector *faults)
{
    enum { DEEPEST_PATH = 64 };
    OWNED(free) char *root = perf_cache_directory();
    OWNED(free) char *links = xformat("%s/.build-id", root);
    size_t checked = check_perf_folder(root, DEEPEST_PATH, faults);
    /* Usually links to the above, but a copied cache has real folders here. */
    OWNED(strings) string_vector heads = {0};
    directory_list(links, &heads);
    vector_each(head, &heads) {
        OWNED(free) char *folder = xformat("%s/%s", links, *head);
        OWNED(strings) string_vector tails = {0};
        directory_list(folder, &tails);
        vector_each(tail, &tails) {
            OWNED(free) char *path = xformat("%s/%s", folder, *tail);
            OWNED(free) char *key = xformat("%s%s", *head, *tail);
            struct stat status;
            if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode))
                checked += check_perf_entry(path, key, faults);
        }
    }
    return checked;
}
