/* The stacks of a kernel report, as text. */
#pragma once

#include "klog/resolve/resolve.h"

#include <stdio.h>

void kernel_stacks_print(FILE *out, const struct klog_report *report,
                         const struct resolved_report *resolved);
