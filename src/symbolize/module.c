#include "symbolize/module.h"

#include "symbolize/module_names.h"

static const struct module_names no_names = {.mutex = PTHREAD_MUTEX_INITIALIZER};

struct module *module_new(const struct module *identity)
{
    struct module *module = xmemdup(identity, sizeof(*module));
    module->jit = identity->jit ? xmemdup(identity->jit, sizeof(*module->jit)) : NULL;
    module->names = xmemdup(&no_names, sizeof(no_names));
    return module;
}

void module_forget_names(struct module *module)
{
    struct module_names *names = module->names;
    map_cleanup(&names->stand_in_ids);
    namesakes_free(names->namesakes);
    symbol_table_cleanup(&names->carried_symbols);
    name_table_cleanup(&names->table);
    arena_cleanup(&names->text);
    intern_cleanup(&names->made);
    *names = no_names;
}

void module_free(struct module *module)
{
    module_forget_names(module);
    free(module->names);
    free(module->jit);
    free(module);
}
