/* Marks each outermost call of one function, with hardware breakpoints at its entry and exits. */
#pragma once

#include "capture/tracer.h"
#include "perfdata/record.h"

struct function_watch;

/* `name` is borrowed, and may be mangled or not. `deliver` is called on the tracer's thread. */
struct function_watch *
function_watch_new(const char *name, void (*deliver)(void *context, const struct mark_record *mark),
                   void *context);
/* Only after its tracer. */
void function_watch_free(struct function_watch *watch);

const struct trace_observer *function_watch_observer(const struct function_watch *watch);
/* Why calls were missed, to be freed; NULL if none were. */
char *function_watch_problem(const struct function_watch *watch);
