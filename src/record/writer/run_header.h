/* What a recording's header says of its events and its run. */
#pragma once

#include "perfdata/header.h"
#include "record/settings/settings.h"

/* The events as the file has them: with the sideband records, and usually without stack dumps. */
void describe_events(struct header *header, const struct header *live,
                     const struct record_settings *settings);
/* The machine, the command and the clocks. */
void describe_run(struct header *header, const struct record_settings *settings);
