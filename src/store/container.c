/* A container's files can be read only while one of its processes lives. */
#include "store/internal.h"

#include "base/text.h"
#include "os/file.h"
#include "store/debug_paths.h"

static bool has_other_mounts(const char *root)
{
    OWNED(free) char *process = path_directory(root);
    OWNED(free) char *path = xformat("%s/ns/mnt", process);
    struct stat theirs, ours;
    return stat(path, &theirs) == 0 && stat("/proc/self/ns/mnt", &ours) == 0 &&
           theirs.st_ino != ours.st_ino;
}

static void list_debug_paths(const struct elf_file *binary, const char *path, string_vector *paths)
{
    if (binary->build_id.size)
        vector_push(paths, debug_path_by_build_id(&binary->build_id));
    struct cursor link = cursor_over(elf_file_content(binary, ".gnu_debuglink"), false);
    const char *name = cursor_string(&link);
    OWNED(free) char *directory = path_directory(path);
    if (*name && !text_equal(name, path_base(path)))
        vector_push(paths, xformat("%s/%s", directory, name));
    if (*name) {
        vector_push(paths, xformat("%s/.debug/%s", directory, name));
        vector_push(paths, xformat(DEBUG_ROOT "%s/%s", directory, name));
    }
    vector_push(paths, xformat("%s.debug", path));
}

void container_pin_debug_file(struct store *store, const struct pinned_file *pin, const char *path)
{
    OWNED(elf_file_close) struct elf_file *binary = NULL;
    if (!has_other_mounts(pin->root) ||
        !succeeded(elf_file_from_image(path, pin->content, &binary)) || !binary ||
        elf_file_richness(binary) == RICHEST_FILE)
        return;
    OWNED(strings) string_vector paths = {0};
    list_debug_paths(binary, path, &paths);
    vector_each(candidate, &paths) {
        OWNED(free) char *inside = xformat("%s%s", pin->root, *candidate);
        struct pinned_debug_file found = {.binary = pin->content.data};
        if (succeeded(file_map_path(inside, &found.content))) {
            vector_push(&store->debug_pins, found);
            return;
        }
    }
}

struct bytes container_debug_file(struct store *store, struct pinned_file pin)
{
    LOCK_SCOPE(&store->pin_mutex);
    vector_each(pinned, &store->debug_pins)
        if (pinned->binary == pin.content.data)
            return pinned->content;
    return (struct bytes){0};
}

void container_unpin_all(struct store *store)
{
    vector_each(pinned, &store->debug_pins)
        mapped_cleanup(&pinned->content);
    vector_free(&store->debug_pins);
}
