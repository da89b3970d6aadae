/* Flame graphs of an outline, which may be a comparison. */
#pragma once

#include "profile/sources.h"
#include "view/exports.h"

/* Where the page's source lines come from. A zeroed one leaves them out. */
struct source_reader {
    struct error *(*read)(const void *context, const char *path, struct source_file *source);
    const void *context;
};

/* One HTML file. Reorders and joins the outline's samples. */
void flame_page_write(FILE *out, struct outline *outline, const struct caption *caption,
                      struct source_reader sources);
/* A picture without scripts. The outline must have no lines. */
void flame_svg_write(FILE *out, const struct outline *outline, const struct caption *caption);
