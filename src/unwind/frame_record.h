/* Whether a function has a frame record, and so takes part in a chain of frame pointers. */
#pragma once

#include "unwind/frame.h"

enum frame_kind {
    FRAME_UNCHECKED = 1, /* its file is missing */
    FRAME_UNKNOWN,       /* neither CFI nor its instructions tell */
    FRAME_HAS_RECORD,
    FRAME_LACKS_RECORD,
    FRAME_IS_ROOT,
    FRAME_IS_FIBER_EXIT, /* no frame at all, but the address that a fiber's function returns to */
};

/* Needs only the frame's pc. */
enum frame_kind frame_kind_of(struct step_caches *caches, const struct unwind_frame *frame);

static inline uint64_t frame_kind_key(struct location location, bool is_caller)
{
    return 2 * rule_key(location) + is_caller;
}

/* NULL unless the rule has the register on the stack. */
const struct register_rule *rule_saves(const struct unwind_rule *rule, unsigned number);
