/* What the terminal browser shows. */
#pragma once

#include "view/text/source_text.h"

enum live_change { LIVE_SAME, LIVE_REPLACED, LIVE_ENDED };

struct browser_input {
    const struct functions *functions; /* with stacks, threads and inlined functions */
    const string_vector *notes;
    const char *title;
    uint32_t event;
    bool sorts_by_total, hides_inlined;
    const struct recording *recording; /* for source files; NULL for a live profile */
    /* NULL for a recording. Called often; unless paused, it may replace the functions and notes. */
    enum live_change (*refresh)(void *context, bool is_paused);
    void *context;
};
