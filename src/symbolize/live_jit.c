#include "symbolize/live_jit.h"

#include "symbolize/jit_code.h"

static void forget_names(struct module *module)
{
    name_table_cleanup(&module->names);
    arena_cleanup(&module->text);
    intern_cleanup(&module->made_names);
    map_cleanup(&module->stand_in_ids);
    *module = (struct module){.id = module->id};
}

void live_jits_start_round(struct live_jits *jits)
{
    size_t kept = 0;
    map_cleanup(&jits->numbers);
    jits->numbers = (struct map){0};
    vector_each(slot, &jits->stand_ins) {
        struct module *module = *slot;
        if (!module->owner) {
            free(module);
            continue;
        }
        forget_names(module);
        jits->stand_ins.items[kept++] = module;
        *map_slot(&jits->numbers, module->id) = (uint32_t)kept;
    }
    jits->stand_ins.count = kept;
}

static struct module *stand_in_for(struct live_jits *jits, const struct module *original)
{
    uint32_t *number = map_slot(&jits->numbers, original->id);
    if (!*number) {
        vector_push(&jits->stand_ins, xcalloc(1, sizeof(struct module)));
        *number = (uint32_t)jits->stand_ins.count;
    }
    struct module *module = jits->stand_ins.items[*number - 1];
    if (module->owner)
        return module;
    jits->owner.store = original->owner->store;
    jits->owner.header = original->owner->header;
    *module = (struct module){.id = original->id,
                              .kind = MODULE_JIT,
                              .path = original->path,
                              .name = original->name,
                              .key = original->key,
                              .owner = &jits->owner,
                              .jit_pid = original->jit_pid,
                              .jit_instance = original->jit_instance,
                              .jit_born = original->jit_born,
                              .jit_dump_path = original->jit_dump_path,
                              .mutex = PTHREAD_MUTEX_INITIALIZER};
    return module;
}

struct location live_jits_locate(struct live_jits *jits, const struct module *original,
                                 uint64_t address, uint64_t from, uint64_t until)
{
    struct module *module = stand_in_for(jits, original);
    struct location first = jit_location(module, address, from),
                    last = jit_location(module, address, until);
    return jit_code_is_named(first.offset) && first.offset != last.offset
               ? (struct location){module, address}
               : last;
}

void live_jits_cleanup(struct live_jits *jits)
{
    vector_each(module, &jits->stand_ins) {
        forget_names(*module);
        free(*module);
    }
    vector_free(&jits->stand_ins);
    map_cleanup(&jits->numbers);
}
