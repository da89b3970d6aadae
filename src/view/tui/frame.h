/* The lines above and below a screen's body. */
#pragma once

#include "view/tui/state.h"

const struct screen *screen_of(enum screen_id id);
/* The current screen, with all that surrounds it. */
void browser_draw(struct browser *browser);
