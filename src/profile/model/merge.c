#include "profile/model/merge.h"

#include "base/pack.h"
#include "os/file.h"
#include "profile/model/matching.h"

/* A merged frame's offset is its number, then its offset in its function. */
enum { FUNCTION_OFFSET_BITS = 32 };

struct file_use {
    uint32_t path, recording;
};

struct merger {
    struct profile *merged;
    struct store *store;
    struct header header; /* owns the merged events */
    struct modules *modules;
    struct intern_table frame_keys;
    struct map bucket_numbers;
    byte_vector key;
    source_frames sources;
    /* A source file has another path where it was built in another folder. */
    uint32_t recordings;
    struct intern_table paths, file_uses;
    VECTOR(struct file_use) first_uses; /* by id in `file_uses` */
    struct map earlier_paths;           /* of the same file, by id in `paths` */
};

struct merger *merger_new(struct profile *merged)
{
    struct merger *merger = xcalloc(1, sizeof(*merger));
    merger->merged = merged;
    profile_init(merged);
    merged->is_merged = true;
    return merger;
}

struct store *merger_store(struct merger *merger, const char *symfs)
{
    if (!merger->store) {
        merger->store = store_new(&(struct store_options){.symfs = symfs});
        merger->modules = modules_new(merger->store, &merger->header);
    }
    return merger->store;
}

void merger_free(struct merger *merger)
{
    if (!merger)
        return;
    modules_free(merger->modules);
    store_free(merger->store);
    header_cleanup(&merger->header);
    intern_cleanup(&merger->frame_keys);
    map_cleanup(&merger->bucket_numbers);
    vector_free(&merger->key);
    vector_free(&merger->sources);
    intern_cleanup(&merger->paths);
    intern_cleanup(&merger->file_uses);
    vector_free(&merger->first_uses);
    map_cleanup(&merger->earlier_paths);
    free(merger);
}

static void find_sources(struct merger *merger, struct location location,
                         struct function_options options)
{
    struct source_frame line;
    merger->sources.count = 0;
    if (options.inlines)
        location_frames(location, &merger->sources);
    else if (options.source_lines && location_line(location, &line))
        vector_push(&merger->sources, {.file = line.file, .line = line.line});
}

/* Files of one base name are the same file if two recordings have one function's code in them. */
static void match_file(struct merger *merger, const struct module *module,
                       const struct symbol *symbol, const struct source_frame *source)
{
    OWNED(free)
    char *key = xformat("%u %s\n%s\n%s", module->id, symbol_name(symbol), source->function ?: "",
                        path_base(source->file));
    uint32_t path = intern_string(&merger->paths, source->file);
    struct file_use *first = vector_at(&merger->first_uses, intern_string(&merger->file_uses, key));
    if (!first->path)
        *first = (struct file_use){path, merger->recordings};
    else if (first->recording < merger->recordings && first->path < path)
        *map_slot(&merger->earlier_paths, path) = first->path;
}

static uint32_t merged_frame(struct merger *merger, struct location location,
                             struct function_options options)
{
    struct module *module = modules_for_merged(merger->modules, location.module);
    struct symbol symbol = location_symbol(location);
    find_sources(merger, location, options);
    /* Without a line, the offset in the function stands in for one. */
    uint32_t into = options.source_lines && !merger->sources.count
                        ? (uint32_t)(location.offset - symbol.start)
                        : 0;
    byte_vector *key = &merger->key;
    key->count = 0;
    pack_u64(key, pair_key(module->id, into));
    pack_string(key, symbol.name, 1);
    pack_string(key, symbol.source_file ?: "", 1);
    struct distinction distinction = symbol_distinction(&symbol);
    pack_string(key, distinction.name ?: "", 1);
    pack_string(key, distinction.signature ?: "", 1);
    vector_each(source, &merger->sources) {
        if (source->file)
            match_file(merger, module, &symbol, source);
        source->function_line = 0; /* it moves from build to build */
        pack_string(key, source->symbol ?: "", 1);
        pack_string(key, source->function ?: "", 1);
        pack_string(key, source->file ?: "", 1);
        pack_u32(key, source->line);
    }
    uint32_t id = TRUNCATED_FRAME + intern(&merger->frame_keys, key->items, key->count);
    if (id == merger->merged->frames.count) {
        uint64_t start = (uint64_t)id << FUNCTION_OFFSET_BITS;
        struct function_entry function = {
            start,       symbol.name, symbol.source_file, symbol.is_ambiguous, !symbol.is_named,
            &distinction};
        struct name_table *table = merged_module_table(module);
        name_table_add(table, start, start + into + 1, 0, &function);
        if (merger->sources.count)
            name_table_add_site(table, start, merger->sources.items, merger->sources.count);
        vector_push(&merger->merged->frames, {module, start + into});
    }
    return id;
}

/* "cycles:u" from one machine and "cycles:ppp" from another are one event. */
static uint32_t merged_event(struct merger *merger, const struct event *original)
{
    /* The slash of "cpu_core/cycles:u/" must stay closed. */
    const char *name = original->name;
    int length =
        (int)(original->attr.type == PERF_TYPE_TRACEPOINT ? strlen(name) : strcspn(name, ":"));
    OWNED(free)
    char *bare = xformat("%.*s%s", length, name, name[length] && text_ends(name, "/") ? "/" : "");
    vector_each(known, &merger->header.events) {
        if (text_equal((*known)->name, bare)) {
            (*known)->has_stacks |= original->has_stacks;
            return (*known)->index;
        }
    }
    struct event *event = header_add_event(&merger->header, &original->attr);
    replace_string(&event->name, TAKE(bare));
    event->role = original->role;
    event->unit = original->unit;
    event->state = original->state;
    vector_push(&merger->merged->events, {.event = event});
    return event->index;
}

/* `frames` has the merged ids of the profile's frames. */
static uint32_t merged_labels(struct merger *merger, const struct profile *profile, uint32_t id,
                              const uint32_t *frames, const char *file)
{
    struct label_sets *sets = &merger->merged->labels;
    struct labels own = label_sets_get(&profile->labels, id);
    struct labels merged = {.event = merged_event(merger, profile->events.items[own.event].event)};
    for (const struct label *label = own.items; label < own.items + own.count; label++) {
        const char *text =
            label->key == LABEL_FILE ? file : label_text(&profile->labels, id, label->key);
        if (label_type(label->key) == LABEL_IS_TEXT)
            labels_put(&merged, label->key, text ? label_text_id(sets, label->key, text) : 0);
        else
            labels_put(&merged, label->key,
                       label_type(label->key) == LABEL_IS_FRAME ? frames[label->value]
                                                                : label->value);
    }
    return label_sets_add(sets, &merged);
}

static void add_totals(struct merger *merger, const struct profile_event *event)
{
    uint32_t index = merged_event(merger, event->event);
    profile_event_add(&merger->merged->events.items[index], event);
}

static void add_cpu_coverage(struct cpu_coverage *sum, const struct cpu_coverage *more)
{
    sum->used += more->used;
    sum->sampled += more->sampled;
    sum->setuid_programs += more->setuid_programs;
    for (int cause = 0; cause < GAP_CAUSES; cause++)
        sum->gaps[cause] += more->gaps[cause];
}

void merger_add(struct merger *merger, const struct profile *profile,
                struct function_options options, const char *file)
{
    struct profile *merged = merger->merged;
    OWNED(free) uint32_t *frames = xcalloc(profile->frames.count, sizeof(*frames));
    OWNED(free) uint32_t *stacks = xcalloc(tree_size(&profile->stacks), sizeof(*stacks));
    OWNED(free) uint32_t *labels = xcalloc(label_sets_end(&profile->labels), sizeof(*labels));
    merger->recordings++;
    add_cpu_coverage(&merged->cpu_coverage, &profile->cpu_coverage);
    vector_each(event, &profile->events)
        add_totals(merger, event);
    for (uint32_t id = 1; id < profile->frames.count; id++)
        frames[id] =
            id == TRUNCATED_FRAME ? id : merged_frame(merger, profile->frames.items[id], options);
    map_each(frame, &profile->unchosen_frames)
        *map_slot(&merged->unchosen_frames, frames[frame->key]) = true;
    for (uint32_t id = 1; id < tree_size(&profile->stacks); id++)
        stacks[id] = tree_extend(&merged->stacks, stacks[tree_caller(&profile->stacks, id)],
                                 frames[tree_key(&profile->stacks, id)]);
    for (uint32_t id = 1; id < label_sets_end(&profile->labels); id++)
        labels[id] = merged_labels(merger, profile, id, frames, file);
    vector_each(bucket, &profile->buckets)
        profile_add_bucket(
            merged, &merger->bucket_numbers,
            (struct bucket){labels[bucket->labels], stacks[bucket->stack], bucket->weight});
}

static const char *first_path(const struct merger *merger, const char *path)
{
    uint32_t id = path ? intern_find(&merger->paths, path, strlen(path)) : 0;
    while (map_get(&merger->earlier_paths, id))
        id = map_get(&merger->earlier_paths, id);
    return id ? intern_get(&merger->paths, id) : path;
}

static struct symbol symbol_of(struct module *module, const struct function_entry *function)
{
    return (struct symbol){function->name,         function->source_file,  function->start,
                           !function->is_stand_in, function->is_ambiguous, module,
                           function->distinction};
}

/* Only now is it known which names have several functions in some build. */
static void settle_names(struct module *module)
{
    struct name_table *table = merged_module_table(module);
    OWNED(matcher) struct matcher matcher = {0};
    vector_each(range, &table->ranges) {
        struct symbol symbol = symbol_of(module, &range->function);
        matcher_add(&matcher, "", &symbol);
    }
    vector_each(range, &table->ranges) {
        struct symbol symbol = symbol_of(module, &range->function);
        OWNED(free) char *name = matcher_name(&matcher, "", &symbol, CLONES_APART);
        struct distinction settled = *range->function.distinction;
        settled.name = arena_string(&table->text, name);
        range->function.distinction = arena_copy(&table->text, &settled, sizeof(settled));
    }
}

void merger_finish(struct merger *merger)
{
    tree_seal(&merger->merged->stacks);
    vector_each(module, &merger->modules->all) {
        struct name_table *table = merged_module_table(*module);
        settle_names(*module);
        vector_each(source, &table->frames) {
            source->file = first_path(merger, source->file);
            source->function_file = first_path(merger, source->function_file);
        }
        name_table_sort(table);
    }
}
