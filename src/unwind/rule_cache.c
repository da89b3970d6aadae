#include "unwind/rule_cache.h"

#include "process/process_code.h"
#include "unwind/stack_roots.h"

enum { X86_FRAME_REGISTER = 6, X86_STACK_REGISTER = 7, X86_WORD = 8 };

static bool derive_rule(struct location location, uint16_t elf_machine, struct unwind_rule *rule)
{
    uint64_t address;
    struct object *object = location_object(location, &address);
    if (!object || object_file(object)->machine != elf_machine ||
        !object_unwind_rule(object, address, rule))
        return false;
    enum go_role role = go_role_at(object, address);
    rule->is_outermost |= role == GO_ROOT;
    /* Go's CFI does not tell that these functions move to another stack. */
    return role != GO_SWITCHES_STACK && role != GO_LEAVES_GOROUTINE;
}

const struct unwind_rule *rule_at(struct rule_cache *cache, struct location location,
                                  uint16_t elf_machine)
{
    if (!may_have_rule(location))
        return NULL;
    uint32_t *number = map_slot(&cache->numbers, rule_key(location));
    if (!*number) {
        struct unwind_rule rule;
        vector_push(&cache->rules, derive_rule(location, elf_machine, &rule)
                                       ? arena_copy(&cache->storage, &rule, unwind_rule_size(&rule))
                                       : NULL);
        *number = (uint32_t)cache->rules.count;
    }
    return cache->rules.items[*number - 1];
}

/* False unless the short rule says all that the full one does about pc, rsp and rbp. */
static bool shorten(const struct unwind_rule *full, union short_rule *rule)
{
    rule->is_outermost = full->is_outermost;
    rule->is_from_frame_register = full->cfa.number == X86_FRAME_REGISTER;
    rule->cfa_offset = (uint32_t)full->cfa.operand;
    if (full->is_outermost)
        return true;
    bool has_return_address = false;
    for (const struct register_rule *saved = full->registers; saved < full->registers + full->count;
         saved++) {
        int64_t below = saved->source == SOURCE_AT_OFFSET ? -(int64_t)saved->operand : 0;
        if (saved->number == X86_FRAME_REGISTER) {
            rule->frame_register_slot = (uint32_t)(below / X86_WORD);
            if (!below || (int64_t)rule->frame_register_slot * X86_WORD != below)
                return false;
        } else if (saved->number == X86_STACK_REGISTER) {
            return false;
        } else if (saved->number == full->return_register) {
            has_return_address = below == X86_WORD;
        }
    }
    return has_return_address && !full->is_signal_frame && full->cfa.source == SOURCE_REGISTER &&
           (rule->is_from_frame_register || full->cfa.number == X86_STACK_REGISTER) &&
           (int32_t)rule->cfa_offset == full->cfa.operand;
}

static union short_rule shared_rule(const struct rule_cache *cache, struct location location)
{
    if (!cache->shared)
        return (union short_rule){.bits = 0};
    LOCK_SCOPE(&cache->shared->mutex);
    return (union short_rule){.bits = map_get(&cache->shared->short_rules, rule_key(location))};
}

static void share_rule(const struct rule_cache *cache, struct location location,
                       union short_rule rule)
{
    if (!cache->shared)
        return;
    LOCK_SCOPE(&cache->shared->mutex);
    *map_slot(&cache->shared->short_rules, rule_key(location)) = rule.bits;
}

union short_rule short_rule_derive(struct rule_cache *cache, struct location location)
{
    union short_rule rule = shared_rule(cache, location);
    if (!rule.is_known) {
        struct unwind_rule full;
        rule.is_known = true;
        rule.needs_full_rule = !derive_rule(location, EM_X86_64, &full) || !shorten(&full, &rule);
        share_rule(cache, location, rule);
    }
    *map_slot(&cache->short_rules, rule_key(location)) = rule.bits;
    return rule;
}

bool short_rule_ends_call(struct rule_cache *cache, struct location location)
{
    uint32_t *slot = map_slot(&cache->short_rules, rule_key(location));
    union short_rule rule = {.bits = *slot};
    rule.ends_call = location_ends_call(location);
    *slot = rule.bits;
    share_rule(cache, location, rule);
    return rule.ends_call;
}

void rule_cache_cleanup(struct rule_cache *cache)
{
    map_cleanup(&cache->short_rules);
    map_cleanup(&cache->numbers);
    vector_free(&cache->rules);
    arena_cleanup(&cache->storage);
}
