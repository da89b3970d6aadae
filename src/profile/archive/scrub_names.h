/* Takes the folders out of the tables of names that an archive carries. */
#pragma once

#include "base/format/json.h"
#include "profile/archive/folder_hider.h"

/* `names` has a table for each module, as name_table_to_json writes them. */
void scrub_names(json_t *names, struct folder_hider *hider);
