/* Whether a function has a frame record, and so takes part in a chain of frame pointers. */
#pragma once

#include "unwind/frame.h"

enum frame_layout {
    LAYOUT_UNCHECKED = 1, /* its file is missing */
    LAYOUT_UNKNOWN,       /* neither CFI nor its instructions tell */
    LAYOUT_HAS_RECORD,
    LAYOUT_LACKS_RECORD,
    LAYOUT_IS_ROOT,
    LAYOUT_IS_FIBER_EXIT, /* no frame at all, but the address that a fiber's function returns to */
};

/* Needs only the frame's pc. */
enum frame_layout frame_layout_of(struct step_caches *caches, const struct unwind_frame *frame);

static inline uint64_t frame_layout_key(struct location location, bool is_caller)
{
    return 2 * rule_key(location) + is_caller;
}

/* NULL unless the rule has the register on the stack. */
const struct register_rule *rule_saves(const struct unwind_rule *rule, unsigned number);
