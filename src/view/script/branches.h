/* perf's brstack, brstacksym and brstackoff fields. They show every entry, sound or not. */
#pragma once

#include "process/branch_stack.h"

#include <stdio.h>

void script_print_branches(FILE *out, unsigned fields, const located_branches *branches);
