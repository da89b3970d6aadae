/* Flame graphs of an outline, which may be a comparison. */
#pragma once

#include "profile/input/sources.h"
#include "view/export/exports.h"

/* Where the page's source lines come from. */
struct page_sources {
    const struct recording *recording; /* NULL leaves them out */
    string_vector withheld;            /* gets the paths of the files that may not be shown */
};

/* One HTML file. Reorders and joins the outline's samples. */
void flame_page_write(FILE *out, struct outline *outline, const struct caption *caption,
                      struct page_sources *sources);
/* A picture without scripts. The outline must have no lines. */
void flame_svg_write(FILE *out, const struct outline *outline, const struct caption *caption);
