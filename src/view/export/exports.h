/* A profile in other tools' formats. */
#pragma once

#include "profile/tree/outline.h"

#include <stdio.h>

/* What a view says about the recording as a whole. The texts are printable. */
struct caption {
    char *title;
    char *filter;                        /* says what was left out; NULL if nothing was */
    uint64_t start_wall_ns, duration_ns; /* 0: not known */
    uint64_t time_slice_ns;              /* as the profile was loaded */
    string_vector notes;
};

/* A gzipped profile.proto. Has the inlined frames that the functions have. */
void pprof_write(FILE *out, const struct functions *functions, uint32_t event,
                 const struct caption *caption);
/* These two need the samples in order. */
void firefox_write(FILE *out, const struct outline *outline, const struct caption *caption);
void speedscope_write(FILE *out, const struct outline *outline, const struct caption *caption);
void callgrind_write(FILE *out, const struct outline *outline, const struct caption *caption);
