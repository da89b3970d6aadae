#pragma once

#include "perfdata/reader.h"
#include "symbolize/module.h"

/* Reads the recording again from its start. False if it is a stream. */
bool prescan_make(struct prescan *prescan, const struct reader *recording, struct store *store);
void prescan_cleanup(struct prescan *prescan);
