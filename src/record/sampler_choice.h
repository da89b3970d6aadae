/* Chooses the sampler that is asked for, or else one that works here. */
#pragma once

#include "record/samplers/sampler.h"

/*
 * If the sampler only stands in for perf events, *fallback is the message that says so, to be
 * freed; else NULL. It is not true until the sampler has opened.
 */
struct error *sampler_choose(const struct record_settings *settings,
                             const struct sampler_type **type, char **fallback);
/* Takes the error of a sampler that was to stand in, and adds why it was needed. */
struct error *sampler_fallback_failure(struct error *error);
