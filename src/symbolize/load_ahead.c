#include "symbolize/load_ahead.h"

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

void modules_load_ahead(struct module *const *modules, size_t count, bool lines)
{
    OWNED(vector) VECTOR(struct load_job) jobs = {0};
    for (size_t i = 0; i < count; i++) {
        vector_push(&jobs, {.module = modules[i], .size = modules[i]->length / 8});
        struct object *object = lines ? module_object(modules[i]) : NULL;
        struct elf_file *file = object ? object_debug_file(object) : NULL;
        for (const char *const *name = debug_info_sections; file && *name; name++) {
            struct elf_section *section = elf_file_section(file, *name);
            if (section)
                vector_push(&jobs, {NULL, file, section, section->header.sh_size});
        }
    }
    vector_sort(&jobs, largest_first);
    parallel_for(jobs.count, parallel_workers(), run_load_job, jobs.items);
}
