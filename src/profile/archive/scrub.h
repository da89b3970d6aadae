/*
 * A recording fit for strangers. It is written afresh from what replay shows, so only what is
 * named here gets through: call chains, and names without their folders.
 */
#pragma once

#include "profile/input/recording.h"

/* Plays the recording into `fd`, and gives the names and lines of all its addresses, by module. */
struct error *scrub_recording(struct recording *recording, int fd, json_t **names);
