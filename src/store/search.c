/* The places where binaries and debug data are looked for, in order. */
#include "store/internal.h"

#include "base/notes.h"
#include "base/text.h"
#include "object/elf/code_id.h"
#include "os/content.h"
#include "os/file.h"
#include "os/host.h"
#include "store/cache/cache.h"
#include "store/debug_paths.h"
#include "store/store.h"

#include <inttypes.h>

struct file_search {
    struct store_entry *entry;
    const struct companion_request *companion; /* NULL: the binary itself */
    struct build_id build_id;
    const char *role;
    bool has_crc;
    uint32_t crc;
    int to_beat; /* a debug file must be richer than this */
    struct elf_file *best;
};

enum trust {
    TRUST_NOTHING, /* any file that happens to be at a path */
    TRUST_USER,    /* under --symfs or --vmlinux */
    TRUST_CONTENT, /* packed or pinned for this very entry */
};

static bool wants_debug_file(const struct file_search *search)
{
    return search->companion && search->companion->kind == COMPANION_DEBUG;
}

static bool is_done(const struct file_search *search)
{
    return search->best && (!wants_debug_file(search) || search->to_beat == RICHEST_FILE);
}

#define OTHER_LAYOUT "has the recorded build-id, but its code is laid out differently"

/* For a program's binary or debug file that has the right build-id. NULL if it will do. */
static const char *why_not_mapped_code(struct file_search *search, const struct elf_file *file,
                                       enum trust trust)
{
    struct store_entry *entry = search->entry;
    uint64_t recorded = entry->request.build_id.code_id;
    if (search->companion && entry->used.count)
        return elf_file_describes(entry->used.items[0].file, file) ? NULL : OTHER_LAYOUT;
    if (recorded == CODE_ID_LOST)
        return "may not be the mapped file, which was replaced before it could be read";
    uint64_t found = recorded ? elf_file_code_id(file) : 0;
    if (found)
        return code_ids_match(recorded, found) ? NULL : OTHER_LAYOUT;
    if (!elf_file_is_rewritten(file))
        return NULL;
    /* Its build-id is that of every arrangement, so it is checked like a file without one. */
    if (trust != TRUST_NOTHING) {
        entry->is_unverified = true;
        return NULL;
    }
    bool can_be_checked = !recorded && !elf_file_is_debug_only(file) &&
                          (entry->request.inode || text_equal(file->path, entry->request.path));
    return can_be_checked && !why_not_recorded_file(entry->store, &entry->request, file->path)
               ? NULL
               : "has the recorded build-id, but BOLT gives that to every arrangement, and nothing "
                 "shows that this one ran";
}

/* To be freed. NULL if the file is the right one. */
static char *why_refused(struct file_search *search, struct elf_file *file, enum trust trust)
{
    const struct object_request *request = &search->entry->request;
    const struct companion_request *companion = search->companion;
    if (search->build_id.size && !build_id_equal(&search->build_id, &file->build_id))
        return xformat("is another build (build-id %s)",
                       file->build_id.size ? build_id_text(&file->build_id).hex : "none");
    if (companion && companion->accepts && !companion->accepts(companion, file))
        return xstrdup("is from another build");
    if (search->build_id.size && request->kind == OBJECT_PROGRAM &&
        (!companion || wants_debug_file(search)))
        return xstrdup_or_null(why_not_mapped_code(search, file, trust));
    if (search->build_id.size || trust == TRUST_CONTENT || (companion && !wants_debug_file(search)))
        return NULL;
    if (search->has_crc)
        return content_crc32(file->image, elf_file_is_mapped(file)) == search->crc
                   ? NULL
                   : xstrdup("is from another build (its checksum differs)");
    if (request->content_id) {
        OWNED(free) char *id = store_content_id(file);
        return text_equal(id, request->content_id) ? NULL
                                                   : xstrdup("was changed since the recording");
    }
    struct pinned_file pin = store_pinned(search->entry->store, &search->entry->request);
    if (pin.changed_at && !pin.content.data)
        return xstrdup(OVERWRITTEN);
    search->entry->is_unverified |= trust == TRUST_USER;
    const char *reason = trust == TRUST_USER
                             ? NULL
                             : why_not_recorded_file(search->entry->store, request, file->path);
    return xstrdup_or_null(reason);
}

static void consider(struct file_search *search, struct error *error, struct elf_file *opened,
                     enum trust trust)
{
    OWNED(elf_file_close) struct elf_file *file = opened;
    if (error && error->kind != ERROR_ABSENT)
        note_add(&search->entry->refusals, "%s", error->message);
    if (!succeeded(error) || !file)
        return;
    OWNED(free) char *reason = why_refused(search, file, trust);
    if (reason) {
        note_add(&search->entry->refusals, "%s %s", file->path, reason);
        return;
    }
    if (wants_debug_file(search) ? elf_file_richness(file) <= search->to_beat
                                 : !search->companion && elf_file_is_debug_only(file))
        return;
    search->to_beat = elf_file_richness(file);
    elf_file_close(search->best);
    search->best = TAKE(file);
}

static void try_image(struct file_search *search, const char *name, enum trust trust,
                      struct bytes image)
{
    struct elf_file *file = NULL;
    if (!image.data || is_done(search))
        return;
    struct error *error = elf_file_from_image(name, image, &file);
    consider(search, error, file, trust);
}

/* Takes the path. `place` is how the user is told that we looked there; NULL for not at all. */
static void try_path(struct file_search *search, const char *place, enum trust trust,
                     char *owned_path)
{
    OWNED(free) char *path = owned_path;
    struct elf_file *file = NULL;
    if (!path || is_done(search))
        return;
    if (place)
        note_add(&search->entry->places, "%s", place);
    struct error *error = elf_file_open(path, &file);
    consider(search, error, file, trust);
}

/* A path of the recorded machine: under --symfs, in the recorded process's root, and as it is. */
static void try_recorded_path(struct file_search *search, const char *place, char *owned_path)
{
    OWNED(free) char *path = owned_path;
    struct store *store = search->entry->store;
    const char *symfs = store->options.symfs,
               *root = store_pinned(store, &search->entry->request).root;
    if (symfs) {
        try_path(search, symfs, TRUST_USER, xformat("%s/%s", symfs, path + (*path == '/')));
        if (search->build_id.size || search->companion)
            try_path(search, symfs, search->build_id.size ? TRUST_USER : TRUST_NOTHING,
                     xformat("%s/%s", symfs, path_base(path)));
    }
    if (root)
        try_path(search, NULL, TRUST_NOTHING, xformat("%s%s", root, path));
    try_path(search, place, TRUST_NOTHING, TAKE(path));
}

static void try_members(struct file_search *search, const struct bundle *bundle, const char *role)
{
    for (unsigned number = 1; !is_done(search); number++) {
        OWNED(free) char *variant = role_variant(role, number);
        struct bytes member = bundle_object(bundle, search->entry->key, variant);
        if (!member.data)
            return;
        try_image(search, bundle_path(bundle), TRUST_CONTENT, member);
    }
}

static void try_bundle(struct file_search *search, const struct bundle *bundle)
{
    if (!bundle || is_done(search))
        return;
    note_add(&search->entry->places, "%s", bundle_path(bundle));
    try_members(search, bundle, search->role);
    if (wants_debug_file(search))
        try_members(search, bundle, ROLE_BINARY);
}

static void try_caches(struct file_search *search, const char *role)
{
    const struct store_entry *entry = search->entry;
    if (!entry->request.build_id.size && !entry->request.content_id)
        return;
    const struct elf_file *before = search->best;
    OWNED(strings) string_vector copies = {0};
    if (is_done(search))
        return;
    cache_list_variants(entry->key, role, &copies);
    note_add(&search->entry->places, "Sonde's cache");
    vector_each(copy, &copies)
        try_path(search, NULL,
                 search->companion && !entry->request.build_id.size ? TRUST_CONTENT : TRUST_NOTHING,
                 TAKE(*copy));
    if (search->best != before)
        cache_touch(entry->key);
    if (!entry->request.build_id.size)
        return;
    OWNED(free) char *perf_cache = perf_cache_directory();
    OWNED(free)
    char *link = xformat("%s/.build-id/%.2s/%s", perf_cache, entry->key, entry->key + 2);
    bool is_vdso = entry->request.kind == OBJECT_VDSO && text_equal(role, ROLE_BINARY);
    try_path(search, "~/.debug", TRUST_NOTHING, xformat("%s/%s", link, is_vdso ? "vdso" : role));
}

static void try_last_resorts(struct file_search *search)
{
    if (!is_done(search))
        try_bundle(search, store_spare_bundle(search->entry));
    struct debuginfod *servers = search->entry->store->servers;
    if (!servers || !search->build_id.size || is_done(search))
        return;
    char *path = NULL;
    OWNED(error_free)
    struct error *error =
        debuginfod_fetch(servers, search->companion ? FETCH_DEBUG : FETCH_BINARY, &search->build_id,
                         path_base(search->entry->request.path ?: ""), &path);
    if (error)
        note_add(&search->entry->places, "%s", error->message);
    else
        try_path(search, "debuginfod", TRUST_NOTHING, path);
}

static void try_build_id_folder(struct file_search *search)
{
    if (search->build_id.size)
        try_recorded_path(search, DEBUG_ROOT, debug_path_by_build_id(&search->build_id));
}

static void try_kernel_images(struct file_search *search)
{
    const struct store_options *options = &search->entry->store->options;
    if (options->vmlinux)
        try_path(search, options->vmlinux, TRUST_USER, xstrdup(options->vmlinux));
    const char *release = options->kernel_release;
    if (!release || !search->build_id.size)
        return;
    OWNED(strings) string_vector paths = {0};
    debug_paths_of_kernel(release, &paths);
    vector_each(path, &paths) {
        const char *place = text_starts(*path, DEBUG_ROOT) ? DEBUG_ROOT
                            : text_starts(*path, "/boot")  ? "/boot"
                                                           : NULL;
        try_recorded_path(search, place, TAKE(*path));
    }
}

static void try_module_files(struct file_search *search, const char *prefix)
{
    static const char *const endings[] = {"", ".xz", ".zst", ".gz"};
    const char *path = search->entry->request.path, *ending = strstr(path_base(path), ".ko");
    for (size_t i = 0; ending && i < ARRAY_SIZE(endings); i++)
        try_recorded_path(search, *prefix ? prefix : path,
                          xformat("%s%.*s.ko%s", prefix, (int)(ending - path), path, endings[i]));
}

static struct elf_file *keep_best(struct file_search *search)
{
    if (search->best)
        vector_push(&search->entry->used, {xstrdup(search->role), search->best});
    return search->best;
}

static void try_own_vdso(struct file_search *search)
{
    struct elf_file *own = NULL;
    if (is_done(search) || !succeeded(elf_file_from_image("[vdso]", host_vdso(), &own)))
        return;
    note_add(&search->entry->places, "the running kernel");
    /* Without a build-id, the caller has made sure that this is a process of our own word size. */
    bool is_same = search->build_id.size
                       ? build_id_equal(&own->build_id, &search->build_id)
                       : store_is_local_kernel(search->entry->store, &(struct build_id){0});
    if (is_same)
        search->best = own;
    else
        elf_file_close(own);
}

struct elf_file *search_binary(struct store_entry *entry)
{
    const struct object_request *request = &entry->request;
    struct file_search search = {entry, .build_id = request->build_id, .role = ROLE_BINARY};
    try_image(&search, request->path, TRUST_CONTENT,
              store_pinned(entry->store, &entry->request).content);
    try_bundle(&search, entry->store->options.bundle);
    if (request->kind == OBJECT_VDSO)
        try_own_vdso(&search);
    else if (request->kind == OBJECT_KERNEL)
        try_kernel_images(&search);
    else if (request->kind == OBJECT_KERNEL_MODULE)
        try_module_files(&search, "");
    else if (request->path[0] == '/')
        try_recorded_path(&search, request->path, xstrdup(request->path));
    try_caches(&search, ROLE_BINARY);
    /* For a kernel, the debug file is all that is needed, and it is asked for next. */
    if (request->kind != OBJECT_KERNEL)
        try_last_resorts(&search);
    return keep_best(&search);
}

static void try_debug_link(struct file_search *search, const struct elf_file *binary)
{
    struct cursor link =
        cursor_over(elf_file_content(binary, ".gnu_debuglink"), binary->big_endian);
    const char *name = cursor_string(&link);
    cursor_take(&link, -(strlen(name) + 1) % 4);
    search->crc = cursor_u32(&link);
    if (link.failed)
        return;
    search->has_crc = true;
    OWNED(free) char *directory = path_directory(search->entry->request.path);
    if (!text_equal(name, path_base(search->entry->request.path)))
        try_recorded_path(search, NULL, xformat("%s/%s", directory, name));
    try_recorded_path(search, "its own folder", xformat("%s/.debug/%s", directory, name));
    try_recorded_path(search, DEBUG_ROOT, xformat(DEBUG_ROOT "%s/%s", directory, name));
}

static void search_debug_file(struct file_search *search)
{
    const struct store_entry *entry = search->entry;
    const struct elf_file *binary = entry->used.count ? entry->used.items[0].file : NULL;
    const char *path = entry->request.path;
    search->build_id = binary && binary->build_id.size ? binary->build_id : entry->request.build_id;
    search->to_beat = binary ? elf_file_richness(binary) : 0;
    try_bundle(search, entry->store->options.bundle);
    try_build_id_folder(search);
    if (binary)
        try_debug_link(search, binary);
    if (search->build_id.size || search->has_crc)
        try_image(search, "the container's debug file", TRUST_NOTHING,
                  container_debug_file(entry->store, store_pinned(entry->store, &entry->request)));
    if (search->build_id.size && entry->request.kind == OBJECT_KERNEL)
        try_kernel_images(search);
    if (search->build_id.size && entry->request.kind == OBJECT_KERNEL_MODULE)
        try_module_files(search, DEBUG_ROOT);
    if (search->build_id.size && path[0] == '/') {
        try_recorded_path(search, NULL, xformat("%s.debug", path));
        try_recorded_path(search, DEBUG_ROOT, xformat(DEBUG_ROOT "%s.debug", path));
        try_recorded_path(search, NULL, xstrdup(path)); /* the copy in use may be a stripped one */
    }
    try_caches(search, ROLE_DEBUG);
    if (search->build_id.size)
        try_caches(search, ROLE_BINARY);
}

static void search_named_companion(struct file_search *search)
{
    const struct store_entry *entry = search->entry;
    const struct companion_request *request = search->companion;
    OWNED(free) char *directory = path_directory(entry->request.path);
    try_bundle(search, entry->store->options.bundle);
    try_build_id_folder(search);
    if (request->kind == COMPANION_DWP)
        try_recorded_path(search, NULL, xformat("%s.dwp", entry->request.path));
    vector_each(used, &entry->used) {
        if (!text_equal(used->role, ROLE_BINARY) && !text_equal(used->role, ROLE_DEBUG))
            continue;
        OWNED(free) char *real = realpath(used->file->path, NULL);
        OWNED(free) char *beside = path_directory(real ?: used->file->path);
        if (request->kind == COMPANION_DWP)
            try_path(search, NULL, TRUST_NOTHING, xformat("%s.dwp", used->file->path));
        else if (request->path && request->path[0] != '/')
            try_path(search, NULL, TRUST_NOTHING, xformat("%s/%s", beside, request->path));
    }
    if (request->path && request->kind != COMPANION_DWP) {
        try_recorded_path(search, NULL, xstrdup(request->path));
        try_recorded_path(search, NULL, xformat("%s/%s", directory, path_base(request->path)));
    }
    try_caches(search, search->role);
}

static char *role_of(const struct companion_request *request)
{
    if (request->kind == COMPANION_DWO)
        return xformat("dwo-%016" PRIx64, request->dwo_id);
    return xstrdup(request->kind == COMPANION_DEBUG ? ROLE_DEBUG
                   : request->kind == COMPANION_DWZ ? "dwz"
                                                    : "dwp");
}

struct elf_file *search_companion(struct store_entry *entry,
                                  const struct companion_request *request)
{
    OWNED(free) char *role = role_of(request);
    vector_each(used, &entry->used)
        if (text_equal(used->role, role))
            return used->file;
    struct file_search search = {entry, request, .role = role};
    if (!request->accepts)
        search.build_id = request->build_id;
    if (request->kind == COMPANION_DEBUG)
        search_debug_file(&search);
    else
        search_named_companion(&search);
    try_last_resorts(&search);
    return keep_best(&search);
}

const struct bundle *store_spare_bundle(struct store_entry *entry)
{
    struct store *store = entry->store;
    if (store->options.spare_bundle && !store->tried_spare_bundle) {
        store->tried_spare_bundle = true;
        OWNED(error_free)
        struct error *error = bundle_open(store->options.spare_bundle, &store->spare_bundle);
        if (error)
            note_add(&entry->refusals, "%s", error->message);
    }
    return store->spare_bundle;
}
