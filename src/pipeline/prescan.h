#pragma once

#include "perfdata/reader.h"
#include "symbolize/module.h"

/* Reads the recording again from its start. False if it is a stream. */
bool survey_make(struct survey *survey, const struct reader *recording, struct store *store);
void survey_cleanup(struct survey *survey);
