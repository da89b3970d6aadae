/* Reads a recording from its start once more, for what must be known before its samples. */
#pragma once

#include "base/format/ranges.h"
#include "perfdata/reader.h"
#include "symbolize/modules.h"

/* False if the recording is a stream. */
bool prescan_make(struct prescan *prescan, const struct reader *recording, struct store *store);
void prescan_cleanup(struct prescan *prescan);

/*
 * When the recording begins and ends; both are 0 if that is not known. The header tells it, unless
 * there are waits, which reach back by their periods.
 */
struct range prescan_time_span(struct reader *recording);
