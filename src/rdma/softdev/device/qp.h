/* Queue pairs and shared receive queues, as verbs objects. */
#pragma once

#include <infiniband/verbs.h>

void qp_fill_tables(struct verbs_context *context);
