#include "store/kernel_files.h"

#include "base/text.h"
#include "os/file.h"
#include "store/debug_paths.h"

#include <fts.h>

struct module_file {
    char *name; /* as the kernel prints it, with _ for - */
    char *path;
};

struct module_folder {
    char *path;
    VECTOR(struct module_file) modules;
};

struct kernel_files {
    const struct kernel_paths *places;
    VECTOR(struct module_folder) folders; /* those that have been walked */
};

static const char *const module_roots[] = {
    "/usr/lib/debug/lib/modules/",
    "/usr/lib/debug/usr/lib/modules/",
    "/lib/modules/",
    "/usr/lib/modules/",
};

static struct error *must_exist(const char *option, const char *path)
{
    return path && access(path, R_OK) != 0 ? error_errno("%s %s", option, path) : NULL;
}

struct error *kernel_files_open(const struct kernel_paths *places, struct kernel_files **files)
{
    TRY(must_exist("--vmlinux", places->vmlinux));
    TRY(must_exist("--symfs", places->symfs));
    vector_each(path, &places->modules)
        TRY(must_exist("--modules", *path));
    vector_each(path, &places->sources)
        TRY(must_exist("--source", *path));
    *files = xmemdup(&(struct kernel_files){.places = places}, sizeof(**files));
    return NULL;
}

void kernel_files_free(struct kernel_files *files)
{
    if (!files)
        return;
    vector_each(folder, &files->folders) {
        vector_each(module, &folder->modules) {
            free(module->name);
            free(module->path);
        }
        vector_free(&folder->modules);
        free(folder->path);
    }
    vector_free(&files->folders);
    free(files);
}

/* NULL for a file that is no module. */
static char *module_name_of(const char *file_name)
{
    static const char *const endings[] = {".ko", ".ko.xz", ".ko.zst", ".ko.gz", ".ko.debug"};
    for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
        if (text_ends(file_name, endings[i]))
            return text_with_underscores(
                xstrndup(file_name, strlen(file_name) - strlen(endings[i])));
    return NULL;
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* Links to folders are not followed: `build` and `source` lead into whole kernel trees. */
static const struct module_folder *walked(struct kernel_files *files, const char *path)
{
    vector_each(folder, &files->folders)
        if (text_equal(folder->path, path))
            return folder;
    struct module_folder folder = {.path = xstrdup(path)};
    FTS *walk = fts_open((char *[]){folder.path, NULL},
                         FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, by_name);
    for (FTSENT *entry; walk && (entry = fts_read(walk));) {
        bool is_folder = entry->fts_info == FTS_D || entry->fts_info == FTS_DP;
        char *name = is_folder ? NULL : module_name_of(path_base(entry->fts_path));
        if (name)
            vector_push(&folder.modules, {name, xstrdup(entry->fts_path)});
    }
    if (walk)
        fts_close(walk);
    vector_push(&files->folders, folder);
    return vector_last(&files->folders);
}

static void add_modules(struct kernel_files *files, const char *folder, const char *module,
                        string_vector *list)
{
    if (access(folder, R_OK) != 0)
        return;
    OWNED(free) char *wanted = text_with_underscores(xstrdup(module));
    const struct module_folder *found = walked(files, folder);
    vector_each(file, &found->modules)
        if (text_equal(file->name, wanted))
            vector_push(list, xstrdup(file->path));
}

static void add_installed(struct kernel_files *files, const char *root, const char *release,
                          const char *module, string_vector *list)
{
    for (size_t i = 0; module && i < ARRAY_SIZE(module_roots); i++) {
        OWNED(free) char *folder = xformat("%s%s%s", root, module_roots[i], release);
        add_modules(files, folder, module, list);
    }
    OWNED(strings) string_vector images = {0};
    if (!module)
        debug_paths_of_kernel(release, &images);
    vector_each(image, &images) {
        OWNED(free) char *path = xformat("%s%s", root, *image);
        if (access(path, F_OK) == 0)
            vector_push(list, TAKE(path));
    }
}

void kernel_files_list(struct kernel_files *files, const char *release, const char *module,
                       string_vector *list)
{
    const struct kernel_paths *places = files->places;
    if (places->only_file) {
        vector_push(list, xstrdup(places->only_file));
        return;
    }
    if (module)
        vector_each(folder, &places->modules)
            add_modules(files, *folder, module, list);
    if (places->vmlinux && module) {
        /* A vmlinux that lies in its build tree has its modules around it. */
        OWNED(free) char *tree = path_directory(places->vmlinux);
        OWNED(free) char *sign = xformat("%s/modules.order", tree);
        if (access(sign, F_OK) == 0)
            add_modules(files, tree, module, list);
    } else if (places->vmlinux) {
        vector_push(list, xstrdup(places->vmlinux));
    }
    /* The release comes from the log, and becomes part of a path. */
    if (!*release || *release == '.' || strchr(release, '/'))
        return;
    if (places->symfs)
        add_installed(files, places->symfs, release, module, list);
    add_installed(files, "", release, module, list);
}
