/* Tells a stopped thread's own stack from those of fibers. */
#pragma once

#include "base/format/ranges.h"
#include "record/tracer/tracee.h"

/* `known` is the thread's own stack as last found, or zeros. It is kept up to date. */
bool is_on_own_stack(const struct tracee *tracee, const struct thread_registers *registers,
                     struct range *known);
