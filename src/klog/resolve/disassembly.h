/* The `Code:` line as instructions. */
#pragma once

#include "klog/resolve/resolved.h"
#include "object/disasm/instruction.h"

/* Fills `resolved->code`. */
void disassemble_code(const struct klog_code *code, bool has_fixed_size, struct decoder *decoder,
                      struct resolved_report *resolved);
