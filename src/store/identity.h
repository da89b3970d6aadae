/*
 * perf reads build-ids when it ends, from whatever file is then at each path. That may be a later
 * build, or the host's file in place of a container's.
 */
#pragma once

#include "store/store.h"

enum listed_id { LISTED_ID_SOUND, LISTED_ID_UNCERTAIN, LISTED_ID_WRONG };

/*
 * `request` has the listed build-id and the mapping's inode. `recorded_from` is in wall time, or 0
 * if not known.
 */
enum listed_id judge_listed_id(const struct store *store, const struct object_request *request,
                               uint64_t mapping_length, uint64_t recorded_from);
/* In wall time. 0 unless the request's inode is still at its path, as the recording left it. */
uint64_t last_written_at(const struct store *store, const struct object_request *request);
