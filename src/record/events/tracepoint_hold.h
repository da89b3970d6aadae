/*
 * When the last event of a tracepoint closes, the kernel waits up to tens of milliseconds for its
 * readers to leave, and a glob can have hundreds of tracepoints. So an idle event holds each one.
 */
#pragma once

#include "record/events/event_spec.h"

/* Until the event is opened for good, so that its trial is not the last. Ignores other events. */
void tracepoint_hold(struct event_spec *spec);
/*
 * If there are many, a process holds them too, and does the waiting once Sonde has ended. Call on
 * the main thread, between settling and opening.
 */
void tracepoints_hold_past_exit(const event_specs *specs);
