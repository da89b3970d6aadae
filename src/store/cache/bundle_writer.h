/* Writes a tar file compressed with zstd. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "base/vector.h"

struct bundle_member {
    char *name;           /* owned */
    struct bytes content; /* borrowed */
    bool is_mapped;       /* from a file, so that its pages may be given up once read */
};

typedef VECTOR(struct bundle_member) bundle_members;

/* The part from `offset` that is worth holding in memory at once. Gives up the part before it. */
struct bytes bundle_member_step(const struct bundle_member *member, size_t offset);
/* Members carry no owner and no time. */
struct error *bundle_write(int fd, const bundle_members *members, int compression_level);
void bundle_members_cleanup(bundle_members *members);
