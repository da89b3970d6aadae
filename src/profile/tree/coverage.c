#include "profile/tree/coverage.h"

#include "base/notes.h"

static const double percent_that_matters = 0.5;

static int most_samples_first(const void *first, const void *second)
{
    const struct module_coverage *a = first, *b = second;
    return COMPARE(b->own_samples, a->own_samples) ?: COMPARE(b->samples, a->samples) ?: COMPARE(a->module->id, b->module->id);
}

void coverage_measure(struct coverage *coverage, const struct functions *functions)
{
    const struct profile *profile = functions->profile;
    *coverage = (struct coverage){0};
    OWNED(map) struct map numbers = {0};
    /* For each frame, twice its module's index, plus one if it has no name. */
    OWNED(free) uint32_t *classes = xcalloc(profile->frames.count, sizeof(*classes));
    for (uint32_t frame = TRUNCATED_FRAME + 1; frame < profile->frames.count; frame++) {
        const struct function *function = frame_function(functions, frame);
        uint32_t *number = map_slot(&numbers, (uintptr_t)function->module);
        if (!*number) {
            vector_push(&coverage->modules, {.module = function->module});
            *number = (uint32_t)coverage->modules.count;
        }
        classes[frame] = 2 * (*number - 1) + !function->symbol.is_named;
    }
    OWNED(free)
    const struct bucket **counted = xcalloc(2 * coverage->modules.count, sizeof(*counted));
    vector_each(bucket, &profile->buckets) {
        uint64_t samples = bucket->weight.samples;
        coverage->samples += samples;
        for (uint32_t stack = bucket->stack;
             stack && tree_key(&profile->stacks, stack) != TRUNCATED_FRAME;
             stack = tree_caller(&profile->stacks, stack)) {
            uint32_t class = classes[tree_key(&profile->stacks, stack)];
            struct module_coverage *module = &coverage->modules.items[class / 2];
            uint64_t unnamed = class % 2 ? samples : 0;
            if (stack == bucket->stack) {
                module->own_samples += samples;
                module->unnamed_own_samples += unnamed;
                coverage->unnamed_own_samples += unnamed;
            }
            module->samples +=
                counted[class] != bucket && counted[class ^ 1] != bucket ? samples : 0;
            module->unnamed_samples += counted[class] != bucket ? unnamed : 0;
            counted[class] = bucket;
        }
    }
    vector_sort(&coverage->modules, most_samples_first);
}

void coverage_cleanup(struct coverage *coverage)
{
    vector_free(&coverage->modules);
}

static int most_unnamed_first(const void *first, const void *second)
{
    const struct module_coverage *a = first, *b = second;
    return COMPARE(b->unnamed_samples, a->unnamed_samples) ?: most_samples_first(a, b);
}

/* NULL if there is nothing to say. */
static char *module_note(const struct module_coverage *own, uint64_t all_samples)
{
    if (!own->samples)
        return NULL;
    double unnamed = percent_of(own->unnamed_samples, all_samples),
           own_unnamed = percent_of(own->unnamed_own_samples, all_samples);
    /* A kernel without names is always worth a line: it is a fault of the set-up. */
    bool lacks_names = unnamed >= percent_that_matters ||
                       (module_is_vmlinux(own->module) && own->unnamed_samples == own->samples);
    if (!lacks_names && percent_of(own->samples, all_samples) < percent_that_matters &&
        !module_is_vmlinux(own->module))
        return NULL;
    const struct modules *modules = own->module->owner;
    if (module_is_unknown(own->module) && modules->header->facts.wait_stacks != WAIT_STACKS_EXACT)
        return NULL; /* these are waits without a stack, which have a note of their own */
    if (module_is_unknown(own->module) && own_unnamed < percent_that_matters &&
        modules->header->facts.lost_side_records)
        return NULL; /* so have lost mappings */
    if (module_is_unknown(own->module) && own_unnamed < percent_that_matters)
        return xformat("%.1f%% of stacks have addresses where nothing was mapped, as when code "
                       "lacks frame pointers; to fix: record with --call-graph dwarf",
                       unnamed);
    OWNED(module_status) struct module_status status = module_status(own->module);
    const char *at_home = json_string_value(
        json_object_get(json_object_get(modules->archived, "gaps"), own->module->key));
    OWNED(free)
    char *details = at_home ? xformat("where it was packed, %s", at_home)
                            : module_status_line(own->module, &status);
    if (!lacks_names)
        return status.has_warning ? xformat("%s (%.1f%% of samples): %s", own->module->name,
                                            percent_of(own->samples, all_samples), details)
                                  : NULL;
    OWNED(free)
    char *in_stacks =
        unnamed - own_unnamed >= 0.05 ? xformat(", %.1f%% with callers", unnamed) : xstrdup("");
    const char *cause = status.problem || at_home ? "" : "no symbol covers these addresses";
    return xformat("%s lacks names (%.1f%% of samples%s): %s%s%s", own->module->name, own_unnamed,
                   in_stacks, cause, *cause && *details ? "; " : "", details);
}

void coverage_add_notes(const struct coverage *coverage, string_vector *notes)
{
    OWNED(vector) VECTOR(struct module_coverage) modules = {0};
    vector_append(&modules, coverage->modules.items, coverage->modules.count);
    vector_sort(&modules, most_unnamed_first);
    vector_each(module, &modules) {
        OWNED(free) char *note = module_note(module, coverage->samples);
        if (note)
            note_add(notes, "%s", note);
    }
}
