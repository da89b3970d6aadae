/* The terminal browser, over a recorded profile or a live one. */
#pragma once

#include "view/tui/input.h"

/* Runs on the open terminal until the user leaves. */
void browser_run(const struct browser_input *input);
