/* Unwinding rules by location, each derived once. Not thread-safe; zero-initialised is empty. */
#pragma once

#include "base/map.h"
#include "object/elf/cfi.h"
#include "symbolize/naming.h"

/*
 * What nearly every x86-64 rule comes down to. It fits in the map's own slot, so a frame costs one
 * look-up and at most two reads of the stack.
 */
union short_rule {
    struct {
        uint32_t is_known : 1;
        uint32_t needs_full_rule : 1; /* also where there is none */
        uint32_t is_outermost : 1;
        uint32_t ends_call : 1;              /* the next address is known to be a return address */
        uint32_t is_from_frame_register : 1; /* the CFA; otherwise from the stack pointer */
        uint32_t frame_register_slot : 8;    /* words below the CFA; 0 if it is unchanged */
        uint32_t cfa_offset : 19;
    };
    uint32_t bits;
};

/* What any of several threads has derived, for the others. */
struct shared_rules {
    pthread_mutex_t mutex;
    struct map short_rules;
};

struct rule_cache {
    struct shared_rules *shared;              /* may be NULL */
    struct map short_rules, numbers;          /* both by rule_key */
    VECTOR(const struct unwind_rule *) rules; /* NULL: no CFI there */
    struct arena storage;
};

enum { RULE_OFFSET_BITS = 40 };

static inline bool may_have_rule(struct location location)
{
    return !(location.offset >> RULE_OFFSET_BITS) && !module_is_jit(location.module);
}

static inline uint64_t rule_key(struct location location)
{
    return (uint64_t)location.module->id << RULE_OFFSET_BITS | location.offset;
}

/* NULL if there is none. */
const struct unwind_rule *rule_at(struct rule_cache *cache, struct location location,
                                  uint16_t elf_machine);
union short_rule short_rule_derive(struct rule_cache *cache, struct location location);
/* For a location with a short rule: looks at the code, and sets `ends_call` if it is so. */
bool short_rule_ends_call(struct rule_cache *cache, struct location location);
void rule_cache_cleanup(struct rule_cache *cache);

static inline union short_rule short_rule_at(struct rule_cache *cache, struct location location)
{
    if (!may_have_rule(location))
        return (union short_rule){.needs_full_rule = true};
    union short_rule rule = {.bits = map_get(&cache->short_rules, rule_key(location))};
    return rule.is_known ? rule : short_rule_derive(cache, location);
}
