#include "symbolize/live_jit.h"

#include "symbolize/jit_code.h"

void live_jits_start_round(struct live_jits *jits)
{
    size_t kept = 0;
    map_cleanup(&jits->numbers);
    jits->numbers = (struct map){0};
    vector_each(stand_in, &jits->stand_ins) {
        if (!stand_in->is_in_use) {
            module_free(stand_in->module);
            continue;
        }
        module_forget_names(stand_in->module);
        *map_slot(&jits->numbers, stand_in->module->id) = (uint32_t)kept + 1;
        jits->stand_ins.items[kept++] = (struct jit_stand_in){stand_in->module, false};
    }
    jits->stand_ins.count = kept;
}

static struct module *stand_in_for(struct live_jits *jits, const struct module *original)
{
    const struct jit_origin *from = original->jit;
    uint32_t *number = map_slot(&jits->numbers, original->id);
    if (!*number) {
        jits->owner.store = original->owner->store;
        jits->owner.header = original->owner->header;
        struct module identity = {
            original->id,
            MODULE_JIT,
            original->path,
            original->name,
            original->key,
            .owner = &jits->owner,
            .jit = &(struct jit_origin){from->pid, from->instance, .born = from->born}};
        vector_push(&jits->stand_ins, {module_new(&identity), false});
        *number = (uint32_t)jits->stand_ins.count;
    }
    struct jit_stand_in *stand_in = &jits->stand_ins.items[*number - 1];
    if (!stand_in->is_in_use)
        stand_in->module->jit->dump_path = from->dump_path;
    stand_in->is_in_use = true;
    return stand_in->module;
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
    vector_each(stand_in, &jits->stand_ins)
        module_free(stand_in->module);
    vector_free(&jits->stand_ins);
    map_cleanup(&jits->numbers);
}
