#include "profile/labels.h"

#include "base/file.h"
#include "base/pack.h"

struct labeller {
    struct labels *labels;
    struct intern_table identities;
    byte_vector identity;
    source_frames source;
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
    if (goes_by_name) {
        pack_string(&labeller->identity, label->place.name, 1);
        pack_string(&labeller->identity, label->place.source_file ?: "", 1);
    }
    uint32_t id = intern(&labeller->identities, labeller->identity.items, labeller->identity.count);
    if (id >= labeller->labels->all.count)
        *vector_at(&labeller->labels->all, id) = *label;
    return id;
}

static void add_inlined(struct labeller *labeller, struct location location,
                        struct frame_labels *frame)
{
    labeller->source.count = 0;
    location_frames(location, &labeller->source);
    frame->first_inlined = (uint32_t)labeller->labels->inlined.count;
    for (size_t i = labeller->source.count; i-- > 1;) {
        struct label label = {
            {.name = labeller->source.items[i - 1].function ?: "[unknown]", .is_named = true},
            location.module,
            true};
        vector_push(&labeller->labels->inlined, label_id(labeller, &label));
        frame->inlined_count++;
    }
}

static char *address_text(struct location location, const struct place *place)
{
    uint64_t into = location.offset - place->start;
    return into || place->is_named ? xformat("%s+0x%" PRIx64, place->name, into)
                                   : xstrdup(place->name);
}

char *source_line_text(struct location location, const struct place *place)
{
    struct source_frame source;
    if (location_line(location, &source) && source.file)
        return xformat("%s:%u%s", path_base(source.file), source.line,
                       place->is_ambiguous ? " [ambiguous]" : "");
    return !place->is_named || location.module->kind == MODULE_JIT ? xstrdup(place->name)
                                                                   : address_text(location, place);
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
        if (options.source_lines) {
            OWNED(free)
            char *text = location.module ? source_line_text(location, &label.place)
                                         : xstrdup(TRUNCATED_NAME);
            frame->source_line = intern_string(&labels->source_lines, text);
        }
    }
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
