/* Where each kind of module gets its names. Private to this folder. The caller holds its mutex. */
#pragma once

#include "symbolize/module_names.h"
#include "symbolize/modules.h"

struct name_source {
    bool may_have_file;
    /* Looks for names besides those of the file, and of the recording if it carries any. May be
     * NULL. */
    void (*bind)(struct module *module);
    /* The range of the module's table at an offset, or NULL. Sets the address that the table has
     * for the offset. */
    const struct named_range *(*range)(const struct module *module, uint64_t offset,
                                       uint64_t *address);
};

const struct name_source *name_source_of(const struct module *module);
/* Each looks only once. The object is NULL if there is none. */
void module_bind_names(struct module *module);
struct object *module_find_object(struct module *module);
