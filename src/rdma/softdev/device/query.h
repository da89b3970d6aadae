/* What the device says about itself and its port. */
#pragma once

#include <infiniband/verbs.h>

void query_fill_tables(struct verbs_context *context);
