#include "rdma/softdev/transport/keys.h"

enum { TAG_BITS = 8 };

static void unbind(struct grant *window)
{
    if (window->region)
        window->region->windows--;
    window->region = NULL;
    window->access = 0;
}

void keys_add(struct numbers *keys, struct grant *grant)
{
    grant->key = numbers_add(keys, grant) << TAG_BITS;
}

void keys_remove(struct numbers *keys, struct grant *grant)
{
    unbind(grant);
    numbers_remove(keys, grant->key >> TAG_BITS);
}

static struct grant *find(const struct numbers *keys, struct key_user user, uint32_t key)
{
    struct grant *grant = numbers_find(keys, key >> TAG_BITS);
    return grant && grant->key == key && grant->domain == user.domain ? grant : NULL;
}

static bool covers(const struct grant *grant, uint64_t start, uint64_t length)
{
    return start >= grant->start && length <= grant->length &&
           start - grant->start <= grant->length - length;
}

bool keys_translate(const struct numbers *keys, struct key_user user, struct ibv_sge range,
                    unsigned access, uintptr_t *memory)
{
    const struct grant *grant = find(keys, user, range.lkey);
    if (!grant || (access & ~grant->access) || !covers(grant, range.addr, range.length))
        return false;
    if (grant->window_type && !(access & REMOTE_ACCESS))
        return false;
    if (grant->window_type == IBV_MW_TYPE_2 && grant->qp_number != user.qp_number)
        return false;
    *memory = grant->memory + (range.addr - grant->start);
    return true;
}

static bool can_carry(const struct grant *region, const struct window_binding *binding)
{
    unsigned needed =
        IBV_ACCESS_MW_BIND | (binding->access & ACCESS_THAT_WRITES ? IBV_ACCESS_LOCAL_WRITE : 0);
    return region && !region->window_type && !(needed & ~region->access) &&
           covers(region, binding->start, binding->length);
}

bool keys_bind(const struct numbers *keys, struct key_user user,
               const struct window_binding *binding)
{
    struct grant *window = numbers_find(keys, binding->key >> TAG_BITS);
    bool zero_based = binding->access & IBV_ACCESS_ZERO_BASED;
    if (!window || !window->window_type || window->window_type != binding->type ||
        window->domain != user.domain)
        return false;
    if (binding->type == IBV_MW_TYPE_1 ? zero_based : window->region || !binding->length)
        return false;
    struct grant *region = find(keys, user, binding->region_key);
    if (binding->length && !can_carry(region, binding))
        return false;

    unbind(window);
    window->key = binding->key;
    if (binding->length) {
        window->region = region;
        region->windows++;
        window->access = binding->access & REMOTE_ACCESS;
        window->start = zero_based ? 0 : binding->start;
        window->length = binding->length;
        window->memory = region->memory + (binding->start - region->start);
        window->qp_number = user.qp_number;
    }
    return true;
}

bool keys_invalidate(const struct numbers *keys, struct key_user user, uint32_t key, bool remotely)
{
    struct grant *window = find(keys, user, key);
    if (!window || window->window_type != IBV_MW_TYPE_2 ||
        (remotely && window->region && window->qp_number != user.qp_number))
        return false;
    unbind(window);
    return true;
}
