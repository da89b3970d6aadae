/* What a recording needs besides its records, so that it can be named later and elsewhere. */
#pragma once

#include "record/file/cache_queue.h"
#include "record/settings/settings.h"
#include "record/writer/jit_files.h"
#include "symbolize/sampled_code.h"

/* Build-ids of sampled files, and the names of sampled kernel and JIT code. */
void describe_sampled_code(struct header *header, struct modules *modules,
                           const struct sampled_code *sampled, const struct jit_files *jit_files);
/* Lets the next file of a series describe only its own. */
void forget_sampled_code(struct header *header, struct sampled_code *sampled);
void cache_sampled_code(struct cache_queue *queue, struct modules *modules,
                        const struct sampled_code *sampled, bool is_last);
/* It can later name a recording that was not finished, or whose addresses were hidden. Or NULL. */
void cache_kernel_table(struct cache_queue *queue, const struct modules *modules,
                        const struct kallsyms *kernel);
