/* Address handles. */
#pragma once

#include <infiniband/verbs.h>

/* Tells the user, once, why the attributes name no peer that the device can reach, if they do not.
 */
void explain_ah_attr(const struct ibv_ah_attr *attr);
