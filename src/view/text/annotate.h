/* An annotation as text or JSON. */
#pragma once

#include "view/text/listing.h"

#include <stdio.h>

struct annotate_options {
    bool shows_source, shows_instructions, shows_all;
};

/* `whole` is the period of all samples of the event. */
void annotate_print_text(FILE *out, struct source_text *sources, uint64_t whole,
                         const struct annotate_options *options);
/* The function's element of `annotate --json`. */
json_t *annotate_to_json(struct source_text *sources);
