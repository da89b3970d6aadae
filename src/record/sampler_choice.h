/* Chooses the sampler that is asked for, or else one that works here. */
#pragma once

#include "record/samplers/sampler.h"

/* Says why, if it has to fall back. */
struct error *sampler_choose(const struct record_settings *settings,
                             const struct sampler_type **type);
