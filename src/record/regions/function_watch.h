/* Marks each outermost call of one function, with hardware breakpoints at its entry and exits. */
#pragma once

#include "record/tracer/tracer.h"

struct function_watch;

/*
 * `name` may be mangled or not. Marks go to `link`, and with `holds_threads` a
 * thread waits until its marks have been handled. The observer's notes tell of missed calls.
 */
struct function_watch *function_watch_new(const char *name, int link, bool holds_threads);
void function_watch_free(struct function_watch *watch);

const struct trace_observer *function_watch_observer(const struct function_watch *watch);
