/* Decides between the members that a faulting access may be to, and puts the result in words. */
#pragma once

#include "klog/resolve/resolved.h"
#include "object/types/member_access.h"
#include "store/source/tree.h"

/* Fills `resolved->member`. Needs `resolved->site` and `resolved->object_type`. */
void describe_fault_member(const struct klog_report *report, const struct member_access *access,
                           struct source_tree *sources, struct resolved_report *resolved);
