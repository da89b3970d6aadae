/* Protection domains, memory regions and memory windows, as verbs objects. */
#pragma once

#include <infiniband/verbs.h>

void memory_fill_tables(struct verbs_context *context);
