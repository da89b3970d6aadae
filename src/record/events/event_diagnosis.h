/* The kernel has two or three errnos for dozens of causes, so Sonde finds the cause by trying. */
#pragma once

#include "record/events/event_trial.h"

#define BRANCH_STACKS_REFUSED "it cannot have such branch stacks"

/* Why a trial ended in an errno for which event_is_refused holds. NULL if no cause is found. */
const char *event_diagnose(struct event_trial trial, int failure);
