#include "symbolize/modules.h"

#include "base/limits.h"
#include "os/file.h"
#include "symbolize/module_names.h"

#include <fnmatch.h>

#define DELETED_SUFFIX " (deleted)"

static struct module *add_module(struct modules *modules, enum module_kind kind, const char *path,
                                 const char *name)
{
    struct module identity = {
        .id = (uint32_t)modules->all.count,
        .kind = kind,
        .path = arena_string(&modules->text, path),
        .name = arena_string(&modules->text, name),
        .owner = modules,
    };
    identity.key = identity.name;
    identity.request.path = identity.path;
    vector_push(&modules->all, module_new(&identity));
    return *vector_last(&modules->all);
}

/* Gives a module an identity. False if one already has it, which is then in *known. */
static bool is_new(struct modules *modules, const char *identity, struct module **known)
{
    uint32_t id = intern_string(&modules->identities, identity);
    *known = id <= modules->all.count ? modules->all.items[id - 1] : NULL;
    return !*known;
}

static struct path_facts *facts_of(struct modules *modules, const char *path)
{
    /* In pipe mode the list grows as records arrive. */
    for (; modules->listed_objects < modules->header->objects.count; modules->listed_objects++) {
        const struct listed_object *object =
            &modules->header->objects.items[modules->listed_objects];
        /* perf may list the kernel under the path of a vmlinux that it found. */
        bool is_kernel = object->in_kernel && object->path[0] != '[' &&
                         !strstr(object->path, ".ko") && !text_starts(object->path, "bpf_");
        struct path_facts *facts =
            vector_at(&modules->path_facts,
                      intern_string(&modules->paths, is_kernel ? KERNEL_PATH : object->path));
        facts->is_shared |=
            facts->build_id.size && !build_id_equal(&facts->build_id, &object->build_id);
        facts->build_id = object->build_id;
    }
    return vector_at(&modules->path_facts, intern_string(&modules->paths, path));
}

static bool are_other_files(const struct inode_id *a, const struct inode_id *b)
{
    return a->number && b->number &&
           (a->number != b->number ||
            (a->generation && b->generation && a->generation != b->generation));
}

static struct build_id build_id_of(struct modules *modules, const char *path,
                                   const struct mapping_record *mapping)
{
    if (mapping->build_id.size)
        return mapping->build_id;
    struct path_facts *facts = facts_of(modules, path);
    facts->is_shared |= are_other_files(&facts->inode, &mapping->inode);
    facts->inode = mapping->inode;
    if (!facts->is_judged && facts->build_id.size && mapping->inode.number && mapping->is_code) {
        struct object_request listed = {.path = path,
                                        .build_id = facts->build_id,
                                        .inode = mapping->inode.number,
                                        .inode_generation = mapping->inode.generation};
        facts->verdict =
            judge_listed_id(modules->store, &listed, mapping->length, modules->recorded_from);
        facts->is_judged = true;
    }
    return facts->is_shared || facts->verdict == LISTED_ID_WRONG ? (struct build_id){0}
                                                                 : facts->build_id;
}

struct modules *modules_new(struct store *store, const struct header *header)
{
    struct modules *modules = xcalloc(1, sizeof(*modules));
    modules->store = store;
    modules->header = header;
    intern_string(&modules->identities, "unknown");
    modules->unknown = add_module(modules, MODULE_UNKNOWN, "[unknown]", "[unknown]");
    intern_string(&modules->identities, "kernel");
    modules->kernel = add_module(modules, MODULE_KERNEL, KERNEL_PATH, KERNEL_PATH);
    modules->kernel->request.kind = OBJECT_KERNEL;
    modules->kernel->request.build_id = facts_of(modules, KERNEL_PATH)->build_id;
    modules->kernel_reference = "_text";
    return modules;
}

void modules_free(struct modules *modules)
{
    if (!modules)
        return;
    vector_each(module, &modules->all)
        module_free(*module);
    vector_free(&modules->all);
    vector_free(&modules->path_facts);
    map_cleanup(&modules->jit_instances);
    intern_cleanup(&modules->identities);
    intern_cleanup(&modules->paths);
    arena_cleanup(&modules->text);
    free(modules);
}

bool is_jit_dump(const char *path)
{
    return fnmatch("jit-[0-9]*.dump", path_base(path), 0) == 0;
}

char *path_as_created(const char *path)
{
    return xstrndup(path,
                    strlen(path) - (text_ends(path, DELETED_SUFFIX) ? strlen(DELETED_SUFFIX) : 0));
}

bool mapping_is_anonymous(const struct mapping_record *mapping)
{
    static const char *const prefixes[] = {"//anon",  "/dev/zero", "/anon_hugepage", "/SYSV",
                                           "/memfd:", "[stack",    "[heap]",         "[anon"};
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (text_starts(mapping->path, prefixes[i]))
            return !mapping->build_id.size;
    return !*mapping->path;
}

static struct module *describe_kernel(struct modules *modules, const struct mapping_record *mapping)
{
    struct module *kernel = modules->kernel;
    const char *reference = strchr(mapping->path, ']') + 1;
    if (*reference)
        modules->kernel_reference = arena_string(&modules->text, reference);
    /* The offset field holds the reference symbol's address. Old perf put nonsense in `start`. */
    kernel->start = mapping->file_offset;
    kernel->length = mapping->start == mapping->file_offset ? mapping->length : 0;
    kernel->request.build_id = build_id_of(modules, KERNEL_PATH, mapping);
    return kernel;
}

static char *kernel_module_name(const char *path)
{
    const char *base = path_base(path), *ending = strstr(base, ".ko");
    return ending ? text_with_underscores(xformat("[%.*s]", (int)(ending - base), base))
                  : xstrdup(base);
}

static enum module_kind kind_of(const struct mapping_record *mapping)
{
    if (mapping->in_kernel)
        return MODULE_KERNEL_MODULE;
    /* A 32-bit process has a vDSO of its own, and only a build-id could find it. */
    if (text_equal(mapping->path, "[vdso]") && (mapping->start >> 32 || mapping->build_id.size))
        return MODULE_VDSO;
    return mapping->path[0] == '[' ? MODULE_SPECIAL : MODULE_FILE;
}

/* A file that is overwritten in place keeps its inode, so only its date can give it away. */
static void check_not_overwritten(struct module *module, const struct inode_id *inode)
{
    const struct modules *modules = module->owner;
    const struct header *header = modules->header;
    struct object_request by_inode = {
        .path = module->path, .inode = inode->number, .inode_generation = inode->generation};
    uint64_t written_at = last_written_at(modules->store, &by_inode);
    if (header->reference_wall_time && modules->time) {
        by_inode.inode_generation |= GENERATION_LOST;
        if (written_at > header->reference_wall_time + modules->time - header->reference_clock_time)
            module->request = by_inode;
        return;
    }
    uint64_t elapsed =
        modules->time > modules->first_time ? modules->time - modules->first_time : 0;
    if (modules->recorded_from && written_at > modules->recorded_from + elapsed) {
        module->names->advice.warning =
            "it was written during the recording, perhaps after it was mapped";
        module->names->advice.fix = "record with `sonde record` or `perf record --buildid-mmap`";
    }
}

char *module_origin(const struct build_id *id, const char *path)
{
    return xformat("%s-%016" PRIx64, build_id_text(id).hex, hash_bytes(path, strlen(path)));
}

static uint64_t archived_code_id(const struct modules *modules, const struct build_id *id,
                                 const char *path)
{
    const json_t *code_ids = modules->code_ids ?: json_object_get(modules->archived, "code_ids");
    OWNED(free) char *origin = code_ids ? module_origin(id, path) : NULL;
    return origin ? (uint64_t)json_integer_value(json_object_get(code_ids, origin)) : 0;
}

/* No folder in the key: it must survive an archive that drops home paths. */
static const char *key_of(struct modules *modules, const struct build_id *id, const char *name,
                          const struct inode_id *inode)
{
    if (id->code_id)
        return arena_format(&modules->text, "%s-%" PRIx64, build_id_text(id).hex, id->code_id);
    if (id->size)
        return arena_string(&modules->text, build_id_text(id).hex);
    return arena_format(&modules->text, "%016" PRIx64 "-%" PRIx64 "-%" PRIx64,
                        hash_bytes(name, strlen(name)), inode->number, inode->generation);
}

/* The same addresses from other offsets: the file was patched between two runs. */
static bool has_moved(const struct module *module, const struct mapping_record *mapping)
{
    bool has_fixed_address = mapping->start < 256 * MIB; /* loaders put other files higher */
    return module_is_file(module) && mapping->is_code && has_fixed_address &&
           module->start + module->length == mapping->start + mapping->length &&
           module->start - module->file_offset != mapping->start - mapping->file_offset;
}

struct module *modules_for_mapping(struct modules *modules, const struct mapping_record *mapping)
{
    if (mapping->in_kernel && text_starts(mapping->path, KERNEL_PATH))
        return describe_kernel(modules, mapping);
    if (!mapping->in_kernel && mapping_is_anonymous(mapping))
        return NULL;
    enum module_kind kind = kind_of(mapping);
    OWNED(free) char *path = path_as_created(mapping->path);
    struct build_id id = build_id_of(modules, mapping->path, mapping);
    if (id.size && !id.code_id)
        id.code_id = archived_code_id(modules, &id, path);
    struct inode_id inode = id.size ? (struct inode_id){0} : mapping->inode;
    uint64_t place = mapping->in_kernel ? mapping->start : id.code_id;
    OWNED(free)
    char *identity = xformat("%d %s %" PRIx64 " %" PRIx64 " %" PRIx64 " %s", kind,
                             build_id_text(&id).hex, inode.number, inode.generation, place, path);
    struct module *module;
    if (!is_new(modules, identity, &module) && has_moved(module, mapping)) {
        replace_string(&identity, xformat("moved %" PRIx64 " %s",
                                          mapping->start - mapping->file_offset, identity));
        is_new(modules, identity, &module);
    }
    if (!module) {
        OWNED(free)
        char *name = mapping->in_kernel ? kernel_module_name(path) : xstrdup(path_base(path));
        module = add_module(modules, kind, path, name);
        module->key = key_of(modules, &id, name, &inode);
        module->request = (struct object_request){
            .kind = kind == MODULE_VDSO  ? OBJECT_VDSO
                    : mapping->in_kernel ? OBJECT_KERNEL_MODULE
                                         : OBJECT_PROGRAM,
            .path = module->path,
            .build_id = id,
            .content_id =
                json_string_value(json_object_get(modules->header->facts.content_ids, module->key)),
            .inode = mapping->inode.number,
            .inode_generation = mapping->inode.generation,
        };
        if (id.size && !mapping->build_id.size &&
            facts_of(modules, mapping->path)->verdict == LISTED_ID_UNCERTAIN) {
            module->names->advice.warning =
                "the process mapped another file than the one at this path, from which "
                "perf may have taken the build-id";
            module->names->advice.fix =
                "record with `sonde record`, or with `perf record --buildid-mmap` "
                "and give the mapped file with --symfs DIR";
        } else if (kind == MODULE_FILE && !mapping->build_id.size && mapping->inode.number &&
                   !module->request.content_id) {
            check_not_overwritten(module, &mapping->inode);
        }
    }
    if (!module->length && mapping->is_code) {
        module->start = mapping->start;
        module->length = mapping->length;
        module->file_offset = mapping->file_offset;
    }
    return module;
}

struct module *modules_for_kernel_symbol(struct modules *modules,
                                         const struct ksymbol_record *symbol)
{
    OWNED(free) char *identity = xformat("symbol %s", symbol->name);
    struct module *module;
    if (is_new(modules, identity, &module))
        module = add_module(modules, MODULE_KERNEL_SYMBOL, symbol->name, symbol->name);
    module->length = MAX(module->length, symbol->length);
    return module;
}

struct module *modules_add_jit(struct modules *modules, int32_t pid, uint64_t born)
{
    uint32_t instance = ++*map_slot(&modules->jit_instances, (uint32_t)pid);
    OWNED(free) char *path = xformat("/tmp/perf-%d.map", pid);
    OWNED(free) char *name = xformat("[JIT] tid %d", pid);
    struct module *module = add_module(modules, MODULE_JIT, path, name);
    module->key = arena_format(&modules->text, "jit-%d-%u", pid, instance);
    intern_string(&modules->identities, module->key);
    module->jit = xmemdup(&(struct jit_origin){pid, instance, .born = born}, sizeof(*module->jit));
    return module;
}

bool jit_is_latest(const struct module *module)
{
    return module->jit->instance ==
           map_get(&module->owner->jit_instances, (uint32_t)module->jit->pid);
}

struct module *modules_for_merged(struct modules *modules, const struct module *original)
{
    /* A process's JIT code is named after its pid, which differs from run to run. */
    const char *name = module_is_jit(original) ? "[JIT]" : original->name;
    OWNED(free) char *identity = xformat("merged %s", name);
    struct module *module;
    if (!is_new(modules, identity, &module))
        return module;
    module =
        add_module(modules, module_is_jit(original) ? MODULE_SPECIAL : original->kind, name, name);
    module->names->is_bound = module->names->are_carried = true;
    module->names->origin = "the recordings";
    module->names->file.entry = &modules->no_file;
    return module;
}

struct name_table *merged_module_table(struct module *module)
{
    return &module->names->table;
}
