/* Finds out which file a new mapping is of, while its process still lives. */
#pragma once

#include "record/writer/record_writer.h"

/* `time` is the mapping's, or 0 for one that was there before. True if `mapping` has changed. */
bool mapping_identify(struct record_writer *writer, const struct build_id *vdso,
                      struct mapping_record *mapping, uint64_t time);
