/* Finds the parts of a perf.data file. */
#pragma once

#include "perfdata/header.h"
#include "perfdata/source.h"

/* Judges a recording by its first PIPE_HEADER_SIZE bytes, or all of them if it has fewer. */
struct error *layout_identify(struct bytes start, bool *big_endian, bool *is_pipe);
/* Fills the header from a file that is not in pipe mode. Damage that leaves it usable is noted. */
struct error *layout_read(struct bytes file, struct header *header, struct source_part *data,
                          bool *is_complete, string_vector *notes);
