/* Which modules occur in samples, and where in them. Zero-initialised is empty. */
#pragma once

#include "symbolize/naming.h"

struct sampled_module {
    bool is_sampled;
    struct map offsets;
};

struct sampled_code {
    VECTOR(struct sampled_module) modules; /* by id */
    bool keeps_all_offsets;                /* otherwise only those of code that has no file */
};

static inline bool module_lacks_file(const struct module *module)
{
    return module_in_kernel(module) || module_is_jit(module);
}

static inline void sampled_code_add(struct sampled_code *code, struct location location)
{
    struct sampled_module *module = vector_at(&code->modules, location.module->id);
    module->is_sampled = true;
    if (code->keeps_all_offsets || module_lacks_file(location.module))
        *map_slot(&module->offsets, location.offset) = 1;
}

static inline bool sampled_code_has(const struct sampled_code *code, const struct module *module)
{
    return module->id < code->modules.count && code->modules.items[module->id].is_sampled;
}

/* The names of all kept offsets, by module key, as recordings and archives carry them. */
json_t *sampled_code_names(const struct sampled_code *code, const struct modules *modules,
                           bool with_lines);
void sampled_code_cleanup(struct sampled_code *code);
