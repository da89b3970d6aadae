/* The samples of the last few seconds, in bounded memory. Thread-safe. */
#pragma once

#include "profile/model/profile.h"

struct window;

struct window *window_new(uint32_t seconds);
void window_free(struct window *window);
DEFINE_CLEANUP(struct window, window_free)

/* Times are on CLOCK_MONOTONIC. The sample's modules must outlive the window's profiles. */
void window_add(struct window *window, const struct sample *sample);
void window_add_lost(struct window *window, uint64_t time, uint64_t count);
/* Fills an empty profile with what the window has at that time, and notes what it lacks. The
 * profile of an earlier call must be gone. */
void window_read(struct window *window, uint64_t time, const struct header *header,
                 struct profile *profile, string_vector *notes);
