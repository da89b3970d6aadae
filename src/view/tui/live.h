/* Shows a window of samples as it moves: in the browser, or as a table now and then. */
#pragma once

#include "profile/model/window.h"

struct live_options {
    const char *title;
    uint64_t delay_ns;
    bool browses, sorts_by_total;
    uint64_t stack_dump_size;
    /* Both are called on the view's own thread. */
    void (*add_notes)(string_vector *notes);
    void (*on_leave)(void); /* the user quit, or the output is gone */
};

struct live_view;

/* Starts a thread. All is borrowed. */
struct live_view *live_view_start(struct window *window, const struct header *header,
                                  const struct live_options *options);
/* Ends and frees the view, and adds its last notes. Unless the user has left, it prints the last
 * table. */
struct error *live_view_finish(struct live_view *view, string_vector *notes);
