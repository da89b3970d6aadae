/* Adds up the flow of several recordings, address by address within each build. */
#pragma once

#include "profile/model/profile.h"

/*
 * Adds the flow of `other` to `profile`, whose recording has `modules`. Returns how many
 * branches were left out, since their code has no build-id to tell that it is the same.
 */
uint64_t flow_merge(struct profile *profile, struct modules *modules, const struct profile *other);
