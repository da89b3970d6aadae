#include "profile/model/functions.h"

#include "base/format/paths.h"
#include "base/pack.h"
#include "os/file.h"
#include "profile/model/inlined_names.h"

/* A frame's line, until all files are known and their names can be shortened. */
struct frame_line {
    uint32_t path, line;
};

struct labeller {
    struct labels *labels;
    struct intern_table identities;
    byte_vector identity;
    source_frames source;
    struct inlined_names inlined;
    struct path_set paths;
    struct map paths_by_address;
    VECTOR(struct frame_line) lines; /* by frame id */
};

static uint32_t label_id(struct labeller *labeller, const struct label *label)
{
    /* Functions of one name stay apart by address, but for copies: inlined, merged, or compiled
     * again by a JIT. */
    bool goes_by_name = label->is_inlined || labeller->labels->profile->is_merged ||
                        (label->module && label->module->kind == MODULE_JIT);
    labeller->identity.count = 0;
    pack_u64(&labeller->identity, (uintptr_t)label->module);
    pack_u64(&labeller->identity, goes_by_name ? label->is_inlined : label->place.start);
    if (goes_by_name)
        pack_string(&labeller->identity, label->name ?: place_name(&label->place), 1);
    uint32_t id = intern(&labeller->identities, labeller->identity.items, labeller->identity.count);
    if (id >= labeller->labels->all.count) {
        struct label *added = vector_at(&labeller->labels->all, id);
        *added = *label;
        added->name = added->name_alone = label->name ?: place_name(&label->place);
    }
    return id;
}

/* Until label_inlined, the labels' `inlined` holds indexes of the labeller's. */
static void add_inlined(struct labeller *labeller, struct location location,
                        struct frame_labels *frame)
{
    labeller->source.count = 0;
    location_frames(location, &labeller->source);
    frame->first_inlined = (uint32_t)labeller->labels->inlined.count;
    for (size_t i = labeller->source.count; i-- > 1; frame->inlined_count++)
        vector_push(
            &labeller->labels->inlined,
            inlined_names_add(&labeller->inlined, location.module, &labeller->source.items[i - 1]));
}

static void label_inlined(struct labeller *labeller)
{
    struct labels *labels = labeller->labels;
    for (uint32_t id = 1; id < labels->all.count; id++)
        inlined_names_add_compiled(&labeller->inlined, &labels->all.items[id].place);
    inlined_names_settle(&labeller->inlined, &labels->texts);
    OWNED(free) uint32_t *ids = xcalloc(labeller->inlined.all.count + 1, sizeof(*ids));
    vector_each(function, &labeller->inlined.all) {
        struct label label = {{.name = function->plain_name, .is_named = true},
                              function->module,
                              .is_inlined = true,
                              .name = function->name};
        ids[function - labeller->inlined.all.items] = label_id(labeller, &label);
    }
    vector_each(entry, &labels->inlined)
        *entry = ids[*entry];
}

/* Of functions with one name, that of the lowest rank is the one that people mean by it. */
enum object_rank { RANK_PROGRAM, RANK_LIBRARY, RANK_SYSTEM };

static enum object_rank rank_of(const struct module *module)
{
    if (module->kind != MODULE_FILE)
        return RANK_SYSTEM;
    return strstr(module->name, ".so") ? RANK_LIBRARY : RANK_PROGRAM;
}

/* The loader has its own copies of `_start` and of parts of the C library, which go by those names.
 */
static bool may_have_namesake(const struct label *label)
{
    return label->module && label->place.is_named && !label->is_inlined &&
           label->module->kind != MODULE_JIT && !text_starts(label->module->name, "ld-");
}

static void name_across_objects(struct labels *labels)
{
    struct claim {
        const char *object; /* of the lowest rank */
        enum object_rank rank;
        bool is_tied;
    };
    OWNED(free) struct claim *claims = xcalloc(labels->all.count + 1, sizeof(*claims));
    OWNED(intern) struct intern_table names = {0};
    vector_each(label, &labels->all) {
        if (!may_have_namesake(label))
            continue;
        struct claim *claim = &claims[intern_string(&names, label->name)];
        enum object_rank rank = rank_of(label->module);
        if (!claim->object || rank < claim->rank)
            *claim = (struct claim){label->module->name, rank, false};
        else if (rank == claim->rank)
            claim->is_tied |= !text_equal(label->module->name, claim->object);
    }
    vector_each(label, &labels->all) {
        /* Programs never share a stack, and their threads' names tell them apart. */
        if (!may_have_namesake(label) || rank_of(label->module) == RANK_PROGRAM)
            continue;
        struct claim claim = claims[intern_string(&names, label->name)];
        if (!claim.is_tied && text_equal(claim.object, label->module->name))
            continue;
        OWNED(free) char *name = xformat("%s (%s)", label->name, label->module->name);
        label->name_alone = intern_get(&labels->texts, intern_string(&labels->texts, name));
    }
}

static char *address_text(struct location location, const struct place *place)
{
    uint64_t into = location.offset - place->start;
    return into || place->is_named ? xformat("%s+0x%" PRIx64, place_name(place), into)
                                   : xstrdup(place->name);
}

static char *line_text(const char *file, uint32_t line, const struct place *place)
{
    return xformat("%s:%u%s", file, line, place->is_ambiguous ? " [ambiguous]" : "");
}

static char *text_without_line(struct location location, const struct place *place)
{
    return !place->is_named || !location.module || location.module->kind == MODULE_JIT
               ? xstrdup(place->name)
               : address_text(location, place);
}

char *source_line_text(struct location location, const struct place *place)
{
    struct source_frame source;
    return location_line(location, &source) && source.file
               ? line_text(path_base(source.file), source.line, place)
               : text_without_line(location, place);
}

static void add_line(struct labeller *labeller, uint32_t frame, const struct place *place)
{
    struct labels *labels = labeller->labels;
    struct location location = labels->profile->frames.items[frame];
    struct source_frame source;
    if (location.module && location_line(location, &source) && source.file) {
        uint32_t *path = map_slot(&labeller->paths_by_address, (uintptr_t)source.file);
        *path = *path ?: path_set_add(&labeller->paths, source.file);
        *vector_at(&labeller->lines, frame) = (struct frame_line){*path, source.line};
        return;
    }
    OWNED(free) char *text = text_without_line(location, place);
    labels->frames.items[frame].source_line = intern_string(&labels->source_lines, text);
}

static void name_lines(struct labeller *labeller)
{
    struct labels *labels = labeller->labels;
    for (uint32_t frame = 1; frame < labeller->lines.count; frame++) {
        struct frame_line own = labeller->lines.items[frame];
        if (!own.path)
            continue;
        OWNED(free)
        char *text = line_text(path_set_ending(&labeller->paths, own.path), own.line,
                               &frame_function(labels, frame)->place);
        labels->frames.items[frame].source_line = intern_string(&labels->source_lines, text);
    }
}

static void load_ahead(const struct profile *profile, bool lines)
{
    OWNED(map) struct map seen = {0};
    OWNED(vector) VECTOR(struct module *) modules = {0};
    vector_each(frame, &profile->frames) {
        uint32_t *number = frame->module ? map_slot(&seen, (uintptr_t)frame->module) : NULL;
        if (number && !*number) {
            vector_push(&modules, frame->module);
            *number = 1;
        }
    }
    modules_load_ahead(modules.items, modules.count, lines);
}

void labels_load(struct labels *labels, const struct profile *profile, struct label_options options)
{
    *labels = (struct labels){.profile = profile};
    struct labeller labeller = {.labels = labels};
    load_ahead(profile, options.inlines || options.source_lines);
    for (uint32_t id = 1; id < profile->frames.count; id++) {
        struct location location = profile->frames.items[id];
        struct frame_labels *frame = vector_at(&labels->frames, id);
        struct label label = {.module = location.module};
        label.place = location.module ? location_place(location)
                                      : (struct place){.name = TRUNCATED_NAME, .is_named = true};
        frame->function = label_id(&labeller, &label);
        if (options.inlines && location.module)
            add_inlined(&labeller, location, frame);
        if (profile->contexts.count > 1 && profile->contexts.items[1].branch_from) {
            OWNED(free) char *text = address_text(location, &label.place);
            frame->address = intern_string(&labels->texts, text);
        }
        if (options.source_lines)
            add_line(&labeller, id, &label.place);
    }
    name_lines(&labeller);
    label_inlined(&labeller);
    name_across_objects(labels);
    inlined_names_cleanup(&labeller.inlined);
    path_set_cleanup(&labeller.paths);
    map_cleanup(&labeller.paths_by_address);
    vector_free(&labeller.lines);
    intern_cleanup(&labeller.identities);
    vector_free(&labeller.identity);
    vector_free(&labeller.source);
}

void labels_cleanup(struct labels *labels)
{
    vector_free(&labels->all);
    vector_free(&labels->frames);
    vector_free(&labels->inlined);
    intern_cleanup(&labels->source_lines);
    intern_cleanup(&labels->texts);
}
