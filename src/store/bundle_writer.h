/* Writes a tar file compressed with zstd. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "base/vector.h"

struct bundle_member {
    char *name;           /* owned */
    struct bytes content; /* borrowed */
};

typedef VECTOR(struct bundle_member) bundle_members;

/* Members carry no owner and no time. */
struct error *bundle_write(int fd, const bundle_members *members, int compression_level);
void bundle_members_cleanup(bundle_members *members);
