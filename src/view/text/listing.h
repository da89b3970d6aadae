/* An annotation laid out as lines, for text and for the browser. */
#pragma once

#include "view/text/source_text.h"

enum listing_kind {
    LISTING_HEADING,
    LISTING_SOURCE,
    LISTING_POSITION, /* where the next instructions come from */
    LISTING_INSTRUCTION,
    LISTING_GAP,
};

/* The strings live as long as the annotation. */
struct listing_line {
    enum listing_kind kind;
    const char *text; /* printable */
    struct cost cost;
    /* For a source line, its hottest; NULL if it has none. */
    const struct annotated_instruction *instruction;
};

typedef VECTOR(struct listing_line) listing;

/*
 * The function's source, where a line includes what was inlined into it. Then that of each inlined
 * function with samples, largest first.
 */
void listing_add_source(listing *lines, struct source_text *sources);
/* With `skips_cold`, only those near samples. */
void listing_add_instructions(listing *lines, struct source_text *sources, bool skips_cold);
