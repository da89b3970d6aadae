#include "symbolize/load_ahead.h"

#include "base/radix_sort.h"
#include "object/symbols/line_index.h"
#include "os/parallel.h"
#include "symbolize/module_names.h"
#include "symbolize/naming.h"

struct load_job {
    struct module *module; /* its symbols, or else */
    struct elf_file *file;
    struct elf_section *section;
    uint64_t size;
};

static void run_load_job(void *context, size_t index, unsigned worker)
{
    (void)worker;
    const struct load_job *job = (const struct load_job *)context + index;
    if (!job->module) {
        elf_section_content(job->file, job->section);
        return;
    }
    location_symbol((struct location){job->module, job->module->file_offset});
    /* The first question about namesakes indexes all symbols. */
    if ((module_is_file(job->module) || job->module->names->kernel_symbols) &&
        !job->module->names->are_carried)
        symbol_distinction(&(struct symbol){
            .start = job->module->file_offset, .is_named = true, .module = job->module});
}

static int largest_first(const void *a, const void *b)
{
    return COMPARE(((const struct load_job *)b)->size, ((const struct load_job *)a)->size);
}

void modules_load_ahead(struct module *const *modules, size_t count, enum naming_detail detail)
{
    OWNED(vector) VECTOR(struct load_job) jobs = {0};
    for (size_t i = 0; i < count; i++) {
        vector_push(&jobs, {.module = modules[i], .size = modules[i]->length / 8});
        struct object *object = detail != DETAIL_SYMBOLS ? module_object(modules[i]) : NULL;
        struct elf_file *file = object ? object_debug_file(object) : NULL;
        if (file && detail == DETAIL_LINES && line_index_suits(file))
            continue;
        for (const char *const *name = debug_info_sections; file && *name; name++) {
            struct elf_section *section = elf_file_section(file, *name);
            if (section)
                vector_push(&jobs, {NULL, file, section, section->header.sh_size});
        }
    }
    vector_sort(&jobs, largest_first);
    parallel_for(jobs.count, parallel_workers(), run_load_job, jobs.items);
}

struct place {
    uint64_t offset;
    size_t index; /* among all locations */
};

/* The locations of one module. Its lock would let only one thread name them anyway. */
struct naming_job {
    struct module *module;
    VECTOR(struct place) places;
};

struct naming {
    struct symbol *symbols;
    enum naming_detail detail;
    VECTOR(struct naming_job) jobs;
};

static void read_units(const struct naming *naming, const struct naming_job *job)
{
    OWNED(vector) u64_vector addresses = {0};
    struct object *object = NULL;
    vector_each(place, &job->places) {
        uint64_t address;
        struct object *holder =
            location_object((struct location){job->module, place->offset}, &address);
        if (holder)
            vector_push(&addresses, address);
        object = holder ?: object;
    }
    if (object)
        object_read_ahead(object, &addresses, naming->detail == DETAIL_INLINED_FRAMES);
}

static void run_naming_job(void *context, size_t number, unsigned worker)
{
    (void)worker;
    const struct naming *naming = context;
    struct naming_job *job = &naming->jobs.items[number];
    vector_radix_sort(&job->places, offset); /* each search then finds its way in the cache */
    if (naming->detail != DETAIL_SYMBOLS && !module_is_unknown(job->module) &&
        !module_is_jit(job->module) && !module_has_carried_names(job->module))
        read_units(naming, job);
    const struct symbol *previous = NULL;
    vector_each(place, &job->places) {
        struct symbol *symbol = &naming->symbols[place->index];
        *symbol = location_symbol((struct location){job->module, place->offset});
        if (!previous || previous->start != symbol->start)
            symbol_distinction(symbol); /* demangles the function's namesakes */
        previous = symbol;
    }
}

static int busiest_first(const void *a, const void *b)
{
    return COMPARE(((const struct naming_job *)b)->places.count,
                   ((const struct naming_job *)a)->places.count);
}

struct symbol *locations_name(const struct location *locations, size_t count,
                              enum naming_detail detail)
{
    struct naming naming = {xcalloc(count, sizeof(struct symbol)), .detail = detail};
    OWNED(map) struct map numbers = {0};
    OWNED(vector) VECTOR(struct module *) modules = {0};
    for (uint32_t i = 0; i < count; i++) {
        if (!locations[i].module)
            continue;
        uint32_t *number = map_slot(&numbers, (uintptr_t)locations[i].module);
        if (!*number) {
            vector_push(&modules, locations[i].module);
            *number = (uint32_t)modules.count;
        }
        struct naming_job *job = vector_at(&naming.jobs, *number - 1);
        job->module = locations[i].module;
        vector_push(&job->places, {locations[i].offset, i});
    }
    modules_load_ahead(modules.items, modules.count, detail);
    vector_sort(&naming.jobs, busiest_first);
    parallel_for(naming.jobs.count, parallel_workers(), run_naming_job, &naming);
    vector_each(job, &naming.jobs)
        vector_free(&job->places);
    vector_free(&naming.jobs);
    return naming.symbols;
}
