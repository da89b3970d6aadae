/*
 * Under `sudo -E`, root's cache is in another user's home. That user must not get from it what they
 * could not read, and links that they put there must not lead root anywhere.
 */
#pragma once

#include "base/cursor.h"
#include "base/vector.h"

#include <sys/types.h>

struct cache_owner {
    bool is_other;  /* this is root, and the cache is in that user's folder */
    bool can_write; /* that user owns the innermost folder that exists */
    uid_t uid;
};

struct cache_owner cache_owner_of(const char *directory);
/* Whether that user can read these very bytes at the path. */
bool cache_owner_can_read(struct cache_owner owner, const char *path, struct bytes content,
                          bool is_mapped);

/* While it lasts, this thread has only another user's rights to files. */
struct user_rights {
    bool is_assumed, has_failed;
    VECTOR(gid_t) own_groups;
};

/* Changes nothing unless the cache is for that user to write. */
struct user_rights cache_owner_assume(struct cache_owner owner);
void user_rights_cleanup(struct user_rights *rights);
