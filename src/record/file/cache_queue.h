/* Copies files into the cache on a thread of its own, so that samples do not wait for the disk. */
#pragma once

#include "base/cursor.h"
#include "record/settings/settings.h"
#include "store/cache/cache.h"

struct cache_queue;

/* The first failure is told through the settings. */
struct cache_queue *cache_queue_new(const struct record_settings *settings);
/* Waits for all that was added. */
void cache_queue_free(struct cache_queue *queue);

/* The content must outlive the queue. `path` is where it came from, or NULL. */
void cache_queue_add(struct cache_queue *queue, const char *key, const char *role,
                     struct cache_item item, const char *path);
/* Brings the cache back to its size, after what was added so far. */
void cache_queue_prune(struct cache_queue *queue);
