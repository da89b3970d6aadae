/*
 * Whether a recording was made by this user on this host. Its content cannot show that, since a
 * stranger can write any host name, and neither can its owner, since a download belongs to whoever
 * fetched it. What a stranger cannot choose is the file's inode, and when it came into being.
 */
#pragma once

#include "profile/input/recording.h"

/* Sets `is_own` or `why_not_own`. The recording must have been replayed. */
void recording_judge_origin(struct recording *recording);
