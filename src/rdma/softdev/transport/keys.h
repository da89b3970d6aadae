/* Memory regions and windows, and what their keys allow. A key is a number and an 8-bit tag. */
#pragma once

#include "rdma/softdev/transport/numbers.h"

#include <infiniband/verbs.h>
#include <stdbool.h>

enum {
    REMOTE_ACCESS = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
    ACCESS_THAT_WRITES = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
};

struct grant {
    uint32_t key;
    const void *domain;
    unsigned access;
    uint64_t start, length; /* as requests address it */
    uintptr_t memory;       /* where `start` is in the process */

    enum ibv_mw_type window_type; /* 0 for a region */
    struct grant *region;         /* what a window is bound to, or NULL */
    uint32_t qp_number;           /* the one through which a type 2 window was bound */
    uint32_t windows;             /* how many are bound to a region */
};

/* The queue pair that a key is used through. */
struct key_user {
    const void *domain;
    uint32_t qp_number;
};

struct window_binding {
    uint32_t key, region_key; /* the window's new key; 0 for no region */
    enum ibv_mw_type type;
    unsigned access;
    uint64_t start, length;
};

/* Gives the grant its key. The caller keeps it in place until keys_remove. */
void keys_add(struct numbers *keys, struct grant *grant);
void keys_remove(struct numbers *keys, struct grant *grant);

/* Finds a range in the process, if the key allows `access` to all of it. Windows are remote only.
 */
bool keys_translate(const struct numbers *keys, struct key_user user, struct ibv_sge range,
                    unsigned access, uintptr_t *memory);
bool keys_bind(const struct numbers *keys, struct key_user user,
               const struct window_binding *binding);
/* Only the key of a type 2 window can be invalidated. */
bool keys_invalidate(const struct numbers *keys, struct key_user user, uint32_t key, bool remotely);
