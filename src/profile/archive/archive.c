#include "profile/archive/archive.h"

#include "os/file.h"

#include "os/output_file.h"
#include "profile/archive/scrub.h"
#include "profile/input/sources.h"
#include "store/cache/bundle_writer.h"
#include "store/cache/cache.h"
#include "symbolize/placement.h"
#include "symbolize/sampled_code.h"

/* Debug data is mostly compressed already. Names and call chains are small, and worth the effort.
 */
enum { QUICK_COMPRESSION = 3, SMALL_COMPRESSION = 15 };

struct packer {
    struct recording *recording;
    struct archive_summary *summary;
    bundle_members members;
    struct intern_table names;
    json_t *manifest;
    char *manifest_text;
    struct bytes scrubbed;
    VECTOR(struct source_file) sources;
};

static void packer_cleanup(struct packer *packer)
{
    bundle_members_cleanup(&packer->members);
    intern_cleanup(&packer->names);
    json_decref(packer->manifest);
    free(packer->manifest_text);
    mapped_cleanup(&packer->scrubbed);
    vector_each(source, &packer->sources)
        source_file_cleanup(source);
    vector_free(&packer->sources);
}

/* Takes the name. False if the archive already has it. */
static bool add_member(struct packer *packer, char *name, struct bytes content)
{
    bool is_new = intern_string(&packer->names, name) > packer->members.count;
    if (is_new)
        vector_push(&packer->members, {.name = name, .content = content});
    else
        free(name);
    return is_new;
}

static void add_recording_part(struct packer *packer, int number, struct bytes mapped)
{
    if (add_member(packer, archive_part_name(number), mapped))
        vector_last(&packer->members)->is_mapped = true;
}

/* False if the archive already has the file. Several with one key and role are numbered. */
static bool add_object(struct packer *packer, const char *key, const struct used_file *used)
{
    struct bytes image = used->file->image;
    for (unsigned number = 1;; number++) {
        OWNED(free) char *role = role_variant(used->role, number);
        OWNED(free) char *name = bundle_object_name(key, role);
        uint32_t id = intern_find(&packer->names, name, strlen(name));
        if (!id || !packer->members.items)
            return add_member(packer, TAKE(name), image);
        struct bytes packed = packer->members.items[id - 1].content;
        if (packed.size == image.size && memcmp(packed.data, image.data, image.size) == 0)
            return false;
    }
}

static void add_files_of(struct packer *packer, const struct module *module)
{
    if (module_lacks_file(module) || !module_entry(module))
        return;
    vector_each(used, &module_entry(module)->used)
        if (add_object(packer, module_entry(module)->key, used))
            ++*(text_equal(used->role, ROLE_BINARY) ? &packer->summary->binaries
                                                    : &packer->summary->debug_files);
}

/* Which file was found for each module of a recording that does not say, such as perf's. */
static json_t *found_code_ids(const struct modules *modules)
{
    json_t *code_ids = json_object();
    vector_each(slot, &modules->all) {
        struct module *module = *slot;
        const struct store_entry *entry = module_is_file(module) ? module_entry(module) : NULL;
        if (!entry || !entry->object || entry->is_unverified || !module->request.build_id.size)
            continue;
        OWNED(free) char *origin = module_origin(&module->request.build_id, module->path);
        uint64_t code_id =
            module->request.build_id.code_id ?: module_found_code_id(module, entry->object);
        if (code_id)
            json_put(code_ids, origin, json_count(code_id));
    }
    return code_ids;
}

/* The reader cannot repeat the checks behind a warning. Its text may hold a path. */
static void add_names(struct packer *packer, const struct modules *modules, json_t *names,
                      bool may_show_paths)
{
    json_t *warnings = json_object();
    vector_each(module, &modules->all) {
        const char *warning = module_warning(*module);
        if (warning && json_object_get(names, (*module)->key))
            json_put(warnings, (*module)->key,
                     json_text(may_show_paths ? warning
                                              : "its names were in doubt where the archive was "
                                                "made; `sonde info` on the recording says why"));
    }
    json_put(packer->manifest, "names", names);
    json_put(packer->manifest, "warnings", warnings);
}

static void add_everything(struct packer *packer, const struct profile *profile)
{
    struct recording *recording = packer->recording;
    const struct bytes *files;
    size_t count = reader_files(recording->reader, &files);
    for (size_t i = 0; i < count; i++)
        add_recording_part(packer, (int)i - 1, files[i]);
    OWNED(sampled_code) struct sampled_code sampled = {0};
    vector_each(frame, &profile->frames)
        if (frame->module)
            sampled_code_add(&sampled, *frame);
    vector_each(module, &recording->modules->all)
        if (sampled_code_has(&sampled, *module))
            add_files_of(packer, *module);
    add_names(packer, recording->modules, sampled_code_names(&sampled, recording->modules, true),
              true);
    json_put(packer->manifest, "code_ids", found_code_ids(recording->modules));
    json_put(packer->manifest, "recorded_until",
             json_integer((json_int_t)recording->modules->recorded_until));
    json_t *layout = json_array();
    vector_each(found, &recording->machine->recovered)
        json_array_append_new(layout,
                              json_pack("[oII]", json_text(found->path), (json_int_t)found->start,
                                        (json_int_t)found->length));
    json_put(packer->manifest, "kernel_layout", layout);
}

static struct error *add_symbols_only(struct packer *packer, const struct input_options *input)
{
    OWNED(close) int scratch = -1;
    OWNED(recording_free) struct recording *again = NULL;
    json_t *names;
    TRY(file_open_scratch("archive", &scratch));
    TRY(recording_open(input, &again));
    json_auto_t *code_ids = found_code_ids(packer->recording->modules);
    again->modules->code_ids = code_ids;
    TRY(scrub_recording(again, scratch, &names));
    add_names(packer, again->modules, names, false);
    json_t *gaps = json_object();
    vector_each(module, &again->modules->all) {
        struct object *object =
            module_is_file(*module) && module_entry(*module) ? module_entry(*module)->object : NULL;
        if (object && object_naming_level(object) < NAMES_ALL)
            json_put(
                gaps, (*module)->key,
                json_string(
                    "it was stripped; to fix: install its debug data there, and archive again"));
    }
    json_put(packer->manifest, "gaps", gaps);
    TRY(file_map(scratch, &packer->scrubbed));
    add_recording_part(packer, -1, packer->scrubbed);
    return NULL;
}

static void add_sources(struct packer *packer, const struct profile *profile)
{
    OWNED(intern) struct intern_table paths = {0};
    OWNED(vector) VECTOR(struct module *) built_from = {0}; /* by the id of a path */
    OWNED(vector) source_frames frames = {0};
    vector_each(location, &profile->frames) {
        frames.count = 0;
        if (location->module)
            location_frames(*location, &frames);
        vector_each(frame, &frames)
            if (frame->file)
                *vector_at(&built_from, intern_string(&paths, frame->file)) = location->module;
    }
    struct archive_summary *summary = packer->summary;
    for (uint32_t id = 1; id < built_from.count; id++) {
        const char *path = intern_get(&paths, id);
        struct source_file *source = vector_at(&packer->sources, packer->sources.count);
        if (succeeded(recording_source(packer->recording, built_from.items[id], path, source)))
            summary->sources += add_member(packer, source_member_name(path),
                                           (struct bytes){source->text.items, source->text.count});
        else if (source->is_withheld)
            vector_push(&summary->withheld_sources, xstrdup(path));
        else
            vector_push(&summary->missing_sources, xstrdup(path));
    }
}

/* Stored names are JSON, where bytes that are not UTF-8 come back escaped. */
static uint64_t hash_text(uint64_t hash, const char *text)
{
    OWNED(free) char *valid = text_valid(text);
    return hash_word(hash ^ hash_bytes(valid, strlen(valid))) + 1;
}

static uint64_t hash_name(uint64_t hash, const char *name, bool lacks_folders)
{
    return hash_text(hash, lacks_folders ? path_base(name) : name);
}

/* What a public archive changes on purpose is left out: folders, and where unnamed kernel code was.
 */
static uint64_t frame_digest(const struct functions *functions, uint32_t frame, bool lacks_folders)
{
    const struct function *function = frame_function(functions, frame);
    const struct frame_functions *own = &functions->frames.items[frame];
    uint64_t hash = hash_text(function->symbol.is_named, function_object(function));
    if (!function->symbol.is_named || module_is_jit(function->module))
        return hash;
    hash = hash_name(hash, function->symbol.name, lacks_folders);
    hash = hash_name(hash, intern_get(&functions->source_lines, own->source_line), lacks_folders);
    for (uint32_t i = 0; i < own->inlined_count; i++)
        hash = hash_name(
            hash,
            functions->all.items[functions->inlined.items[own->first_inlined + i]].symbol.name,
            lacks_folders);
    return hash;
}

/* Equal for two profiles with the same named stacks, whatever their ids. */
static uint64_t profile_digest(const struct functions *functions, bool lacks_folders)
{
    const struct profile *profile = functions->profile;
    OWNED(free) uint64_t *frames = xcalloc(profile->frames.count, sizeof(*frames));
    OWNED(free) uint64_t *stacks = xcalloc(tree_size(&profile->stacks), sizeof(*stacks));
    for (uint32_t id = 1; id < profile->frames.count; id++)
        frames[id] = frame_digest(functions, id, lacks_folders);
    for (uint32_t id = 1; id < tree_size(&profile->stacks); id++)
        stacks[id] = hash_word(stacks[tree_caller(&profile->stacks, id)] +
                               frames[tree_key(&profile->stacks, id)]);
    uint64_t digest = 0;
    vector_each(bucket, &profile->buckets)
        digest += stacks[bucket->stack] * (bucket->weight.samples + bucket->weight.period);
    return digest;
}

/* This machine has the files anyway, so a name only counts if it came from the archive. */
static bool is_named_by_archive(const struct function *function, const char *archive)
{
    const struct module *module = function->module;
    if (!module || !function->symbol.is_named || module_has_carried_names(module) ||
        module_is_kernel_symbol(module))
        return true;
    if (!module_entry(module) || !module_entry(module)->used.count)
        return false;
    vector_each(used, &module_entry(module)->used)
        if (!text_equal(used->file->path, archive))
            return false;
    return true;
}

static bool reads_back(const struct bundle_member *member, const struct bundle *bundle)
{
    struct bundle_member stored = {.content = bundle_member(bundle, member->name),
                                   .is_mapped = member->is_mapped};
    bool is_same = stored.content.size == member->content.size;
    for (size_t done = 0; is_same && done < stored.content.size;) {
        struct bytes step = bundle_member_step(member, done);
        is_same = memcmp(step.data, bundle_member_step(&stored, done).data, step.size) == 0;
        done += step.size;
    }
    return is_same;
}

static struct error *verify(const struct packer *packer, const char *path,
                            const struct functions *original, bool lacks_folders)
{
    OWNED(recording_free) struct recording *copy = NULL;
    OWNED(profile) struct profile profile = {0};
    OWNED(functions) struct functions functions = {0};
    TRY(recording_open(&(struct input_options){.path = path}, &copy));
    vector_each(member, &packer->members)
        if (!reads_back(member, copy->bundle))
            return error_new(ERROR_CORRUPT, "%s reads back differently; did it change meanwhile?",
                             member->name);
    TRY(profile_load(&profile, copy, &(struct profile_options){.keeps_stacks = true}));
    functions_load(&functions, &profile,
                   (struct function_options){.inlines = true, .source_lines = true});
    vector_each(function, &functions.all)
        if (!is_named_by_archive(function, path))
            return error_new(ERROR_CORRUPT, "it does not name %s on its own",
                             function->module->name);
    return profile_digest(&functions, lacks_folders) == profile_digest(original, lacks_folders)
               ? NULL
               : error_new(ERROR_CORRUPT, "it gives other names than the recording");
}

struct error *archive_write(struct recording *recording, const struct input_options *input,
                            const struct functions *functions,
                            const struct archive_options *options, struct archive_summary *summary)
{
    OWNED(packer)
    struct packer packer = {recording, summary,
                            .manifest = json_pack("{si}", "version", ARCHIVE_VERSION)};
    if (options->symbols_only)
        TRY(add_symbols_only(&packer, input));
    else
        add_everything(&packer, functions->profile);
    if (options->with_sources)
        add_sources(&packer, functions->profile);
    summary->name_tables = json_object_size(json_object_get(packer.manifest, "names"));
    packer.manifest_text = checked(json_dumps(packer.manifest, JSON_COMPACT));
    add_member(&packer, xstrdup(BUNDLE_MANIFEST),
               (struct bytes){(const uint8_t *)packer.manifest_text, strlen(packer.manifest_text)});

    OWNED(output_file) struct output_file file = OUTPUT_FILE_INIT;
    TRY(output_file_open(&file, options->output));
    if (!file.temporary)
        return error_new(ERROR_USAGE,
                         "%s: not a regular file, so the archive could not be read back",
                         options->output);
    TRY(error_in(options->output,
                 bundle_write(file.fd, &packer.members,
                              options->symbols_only ? SMALL_COMPRESSION : QUICK_COMPRESSION)));
    summary->size = (uint64_t)lseek(file.fd, 0, SEEK_END);
    TRY(error_in("the archive failed its check and was not kept",
                 verify(&packer, file.temporary, functions, options->symbols_only)));
    return output_file_publish(&file);
}
