/* A socket on which a helper process sends marks to Sonde, and may wait until they are handled. */
#pragma once

#include "base/error.h"
#include "record/settings/region_settings.h"

struct error *mark_link_open(int *for_sonde, int *for_helper);

/* The helper's side. Both are false once Sonde has stopped listening. */
bool mark_link_send(int link, const struct mark_record *mark, uint64_t time, bool wants_answer);
bool mark_link_await_answer(int link);

/* Handles all the marks that have come. False once the helper has gone. */
bool mark_link_serve(int link, mark_handler *handler, void *context);
