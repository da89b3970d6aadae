/* The text of `script`, in which frames are held by location and named many at a time. */
#pragma once

#include "base/pack.h"
#include "profile/tree/coverage.h"
#include "symbolize/load_ahead.h"
#include "view/script/fields.h"

#include <stdio.h>

/* How a location is shown. */
struct frame_style {
    unsigned fields;
    bool in_stack, shows_inlined, shows_return_address;
};

struct script_text;

/*
 * With `may_wait`, the start of the text is held back while symbols and debug data load on other
 * cores. `detail` is the most that any style needs.
 */
struct script_text *script_text_new(FILE *out, enum naming_detail detail, bool may_wait);
void script_text_free(struct script_text *text);
DEFINE_CLEANUP(struct script_text, script_text_free)

/* Plain text is appended to this. */
byte_vector *script_text_bytes(struct script_text *text);
void script_text_add_address(struct script_text *text, char lead, uint64_t address);
/* Each sample's first frame must be its own. */
void script_text_add_frame(struct script_text *text, const struct frame_style *style,
                           struct location location, uint64_t address, bool is_own);
/* Writes what is held, if that is much. */
void script_text_end_sample(struct script_text *text);
/* Writes all that is held, so that the stream can be written to directly. */
void script_text_flush(struct script_text *text);

/* Appends the modules of the frames that have been written. */
void script_text_cover(const struct script_text *text, struct coverage *coverage);
