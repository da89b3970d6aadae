/* Samples with the kernel's perf events. */
#pragma once

#include "record/samplers/sampler.h"

extern const struct sampler_type perf_sampler_type;

/* Why even the most modest event is refused; NULL if it is not. */
struct error *why_perf_is_forbidden(void);
