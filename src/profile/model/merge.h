/*
 * Adds recordings up by function, across builds and machines. The result names its frames from
 * tables of its own, so each recording can be closed once it is added.
 */
#pragma once

#include "profile/model/functions.h"

struct merger;

struct merger *merger_new(struct profile *merged);
/* The merged profile's modules and events live as long as the merger. */
void merger_free(struct merger *merger);

/* For input_options, so that a binary that many recordings have is read once. */
struct store *merger_store(struct merger *merger, const char *symfs);
/* `file` names the recording for `--sort file`; NULL if recordings need not be told apart. */
void merger_add(struct merger *merger, const struct profile *profile,
                struct function_options options, const char *file);
void merger_finish(struct merger *merger);
