/* Holds on to the files that a running program maps, whatever happens to their paths or bytes. */
#include "store/internal.h"

#include "base/text.h"
#include "object/elf/code_id.h"
#include "os/clock.h"
#include "os/file.h"
#include "store/cache/cache.h"
#include "store/store.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>

/* A larger copy would keep the reader of the rings away for too long, so it waits for a sample. */
enum { COPIED_AT_ONCE = 4 << 20 };

/* Package managers replace a file by renaming another over it. `cp` writes into it. */
static bool may_change_in_place(const char *path, const struct stat *status)
{
    bool is_packaged = (text_starts(path, "/usr/") && !text_starts(path, "/usr/local/")) ||
                       text_starts(path, "/lib");
    return !is_packaged || status->st_uid != 0;
}

static bool is_unchanged(int original, struct bytes content, uint64_t modified_at)
{
    struct stat status;
    return fstat(original, &status) == 0 && timespec_ns(status.st_mtim) == modified_at &&
           (size_t)status.st_size == content.size;
}

static bool put_behind(struct bytes content, int copy)
{
    return mmap((void *)content.data, content.size, PROT_READ, MAP_PRIVATE | MAP_FIXED, copy, 0) !=
           MAP_FAILED;
}

/* Puts a private copy behind the mapping, if there is room for one. False if it is too late. */
static bool secure_content(const char *path, struct bytes content, int original,
                           uint64_t modified_at)
{
    OWNED(close) int copy = -1;
    bool is_copied = succeeded(file_open_scratch(path_base(path), &copy)) &&
                     lseek(original, 0, SEEK_SET) == 0 && file_copy(original, copy);
    return is_unchanged(original, content, modified_at) &&
           (!is_copied || put_behind(content, copy));
}

/* The cache may have a large file already. If not, its one copy is made where the cache can take
 * it. */
static bool secure_large_content(const struct store *store, const struct object_request *request,
                                 const struct pinned_file *pin, int *for_cache)
{
    OWNED(close)
    int copy =
        pin->build_id.size ? cache_open_twin(build_id_text(&pin->build_id).hex, pin->content) : -1;
    bool is_cached = copy >= 0;
    if (!is_cached && store->options.fills_cache)
        copy = cache_open_unnamed(pin->content.size);
    if (copy < 0 || (!is_cached && !file_copy(pin->uncopied, copy))) {
        close_cleanup(&copy);
        return secure_content(request->path, pin->content, pin->uncopied, pin->modified_at);
    }
    if (!is_unchanged(pin->uncopied, pin->content, pin->modified_at) ||
        !put_behind(pin->content, copy))
        return false;
    *for_cache = is_cached ? -1 : TAKE_FD(copy);
    return true;
}

/* The process's own links lead to the mapped inode, which only a write can have changed. */
static bool may_be_other_file(const char *path, const struct stat *status,
                              const struct live_mapping *live)
{
    bool is_own_link = text_starts(path, "/proc/") && !strstr(path, "/root/");
    return live->made_at &&
           timespec_ns(is_own_link ? status->st_mtim : status->st_ctim) > live->made_at;
}

static bool map_if_requested(const struct object_request *request, const struct live_mapping *live,
                             const char *path, struct pinned_file *pin)
{
    OWNED(close) int fd = -1;
    OWNED(mapped) struct bytes content = {0};
    OWNED(elf_file_close) struct elf_file *file = NULL;
    struct stat status;
    if (!succeeded(file_open_regular(path, &fd)) || fstat(fd, &status) != 0 ||
        !succeeded(file_map(fd, &content)))
        return false;
    bool may_change = may_change_in_place(request->path, &status),
         waits = may_change && content.size > COPIED_AT_ONCE;
    if ((may_change && !waits &&
         !secure_content(request->path, content, fd, timespec_ns(status.st_mtim))) ||
        !succeeded(elf_file_from_image(path, content, &file)) || !file)
        return false;
    if (request->build_id.size ? !build_id_equal(&file->build_id, &request->build_id)
                               : (uint32_t)status.st_ino != (uint32_t)request->inode)
        return false;
    struct build_id id = file->build_id;
    /* A file that came after the mapping may be another arrangement of the same build. */
    if (id.size)
        id.code_id = elf_file_is_rewritten(file) && may_be_other_file(path, &status, live)
                         ? CODE_ID_LOST
                         : elf_file_code_id(file);
    *pin = (struct pinned_file){{TAKE(content.data), content.size},
                                id,
                                NULL,
                                waits ? TAKE_FD(fd) : -1,
                                timespec_ns(status.st_mtim),
                                timespec_ns(status.st_ctim),
                                elf_file_is_rewritten(file)};
    return true;
}

void pinned_file_release(struct pinned_file *pin)
{
    if (pin->content.data)
        close_cleanup(&pin->uncopied);
    mapped_cleanup(&pin->content);
    replace_string(&pin->root, NULL);
}

static struct pinned_file *pin_slot(struct store *store, const struct object_request *request)
{
    OWNED(free) char *identity = store_identity_of(request);
    return vector_at(&store->pins, intern_string(&store->pin_keys, identity));
}

static bool was_pinned(struct store *store, struct object_request request, uint64_t steps)
{
    request.inode_generation += steps * GENERATION_STEP;
    return pin_slot(store, &request)->changed_at;
}

static bool find_status(const struct object_request *request, const string_vector *paths,
                        struct stat *status)
{
    vector_each(path, paths)
        if (stat(*path, status) == 0 && (uint32_t)status->st_ino == (uint32_t)request->inode)
            return true;
    return false;
}

/* Moves the request to the generation that was mapped. False if there is nothing new to pin. */
static bool choose_generation(struct store *store, struct object_request *request,
                              const string_vector *paths, uint64_t mapped_at)
{
    while (was_pinned(store, *request, 1))
        request->inode_generation += GENERATION_STEP;
    struct stat status;
    if (!find_status(request, paths, &status))
        return false;
    uint64_t modified_at = timespec_ns(status.st_mtim);
    if (mapped_at && modified_at > mapped_at && modified_at <= clock_ns(CLOCK_REALTIME)) {
        request->inode_generation |= GENERATION_LOST;
        return false;
    }
    const struct pinned_file *last = pin_slot(store, request);
    if (!last->changed_at)
        return true;
    /* The ctime too, since `cp -p` can leave the other two as they were. */
    if (last->changed_at == timespec_ns(status.st_ctim) && last->modified_at == modified_at &&
        last->content.size == (size_t)status.st_size)
        return false;
    request->inode_generation += GENERATION_STEP;
    return true;
}

/* A file that was only touched, or overwritten with the same bytes, keeps its generation. */
static void rejoin_if_same(struct store *store, struct object_request *request,
                           const struct pinned_file *pin)
{
    if (request->build_id.size || request->inode_generation < GENERATION_STEP)
        return;
    struct object_request before = *request;
    before.inode_generation -= GENERATION_STEP;
    struct pinned_file *last = pin_slot(store, &before);
    if (!last->content.data || last->uncopied >= 0 || pin->uncopied >= 0 ||
        last->content.size != pin->content.size ||
        memcmp(last->content.data, pin->content.data, pin->content.size) != 0)
        return;
    last->modified_at = pin->modified_at;
    last->changed_at = pin->changed_at;
    *request = before;
}

/* 0 if there is no such file, or it may not be the mapped one. */
static uint64_t status_key(const char *path, const struct live_mapping *live)
{
    struct stat status;
    if (stat(path, &status) != 0 || may_be_other_file(path, &status, live))
        return 0;
    uint64_t facts[] = {status.st_dev, status.st_ino, (uint64_t)status.st_size,
                        timespec_ns(status.st_ctim)};
    return hash_bytes(facts, sizeof(facts));
}

/* Most mappings are of a file that is pinned already, and then it need not be opened. */
static bool is_pinned_unchanged(const struct store *store, struct object_request *request,
                                uint64_t key)
{
    uint32_t id = key ? map_get(&store->pins_by_status, key) : 0;
    const struct pinned_file *pin = id ? &store->pins.items[id] : NULL;
    if (!pin || !pin->content.data || !build_id_equal(&pin->build_id, &request->build_id))
        return false;
    request->build_id = pin->build_id;
    return true;
}

static bool pin_from(struct store *store, struct object_request *request,
                     const struct live_mapping *live, const char *path)
{
    uint64_t key = status_key(path, live);
    struct pinned_file pin;
    if (is_pinned_unchanged(store, request, key))
        return true;
    if (!map_if_requested(request, live, path, &pin))
        return false;
    request->build_id = pin.build_id;
    if (pin.build_id.code_id == CODE_ID_LOST) {
        pinned_file_release(&pin);
        return false;
    }
    rejoin_if_same(store, request, &pin);
    struct pinned_file *slot = pin_slot(store, request);
    if (key && pin.build_id.size)
        *map_slot(&store->pins_by_status, key) = (uint32_t)(slot - store->pins.items);
    if (slot->content.data) {
        pinned_file_release(&pin);
    } else {
        *slot = pin;
        slot->root = xformat("/proc/%d/root", live->pid);
        container_pin_debug_file(store, slot, request->path);
    }
    return true;
}

/* For a file that has gone: the one file with its build-id that was pinned before, if there is one.
 */
static void assume_pinned_twin(const struct store *store, struct object_request *request)
{
    uint64_t code_id = 0;
    vector_each(pin, &store->pins)
        if (pin->content.data && build_id_equal(&pin->build_id, &request->build_id))
            code_id =
                pin->is_rewritten || (code_id && !code_ids_match(code_id, pin->build_id.code_id))
                    ? CODE_ID_LOST
                    : pin->build_id.code_id;
    request->build_id.code_id = request->build_id.code_id ?: code_id;
}

void store_pin(struct store *store, struct object_request *request, const struct live_mapping *live)
{
    LOCK_SCOPE(&store->pin_mutex);
    OWNED(strings) string_vector paths = {0};
    vector_push(&paths, xformat("/proc/%d/root%s", live->pid, request->path));
    vector_push(&paths, xformat("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, live->pid, live->start,
                                live->end));
    vector_push(&paths, xformat("/proc/%d/exe", live->pid));
    vector_push(&paths, xstrdup(request->path));
    if (!request->build_id.size && !choose_generation(store, request, &paths, live->made_at))
        return;
    vector_each(path, &paths)
        if (pin_from(store, request, live, *path))
            return;
    assume_pinned_twin(store, request);
    if (request->inode_generation >= GENERATION_STEP)
        request->inode_generation |= GENERATION_LOST; /* it is being overwritten again */
}

struct pinned_file store_pinned(struct store *store, const struct object_request *request)
{
    OWNED(free) char *key = store_identity_of(request);
    LOCK_SCOPE(&store->pin_mutex);
    uint32_t id = intern_find(&store->pin_keys, key, strlen(key));
    struct pinned_file pin = id ? store->pins.items[id] : (struct pinned_file){0};
    if (!pin.content.data || pin.uncopied < 0)
        return pin;
    pthread_mutex_unlock(&store->pin_mutex);
    int copy = -1;
    bool is_secured = secure_large_content(store, request, &pin, &copy);
    pthread_mutex_lock(&store->pin_mutex);
    if (copy >= 0)
        vector_push(&store->private_copies, {pin.content.data, copy});
    close_cleanup(&store->pins.items[id].uncopied);
    if (!is_secured)
        pinned_file_release(&store->pins.items[id]);
    return store->pins.items[id];
}

int store_private_copy(struct store *store, struct bytes content)
{
    LOCK_SCOPE(&store->pin_mutex);
    vector_each(copy, &store->private_copies)
        if (copy->content == content.data)
            return copy->fd;
    return -1;
}
