#include "record/file/cache_queue.h"

#include "base/intern.h"
#include "base/map.h"
#include "base/notes.h"
#include "os/channel.h"
#include "os/clock.h"
#include "os/parallel.h"

/* Each file of a series asks again, which matters only once another process may have pruned. */
enum { REPEAT_AFTER_SECONDS = 60 };

struct job {
    char *key; /* NULL to prune */
    char *role, *path;
    struct cache_item item;
};

struct cache_queue {
    const struct record_settings *settings;
    struct channel jobs;
    pthread_t thread;
    bool has_failed; /* the thread's own */
    bool has_grown;
    struct map repeat_times; /* in seconds, by a hash of key and role */
};

static void put(struct cache_queue *queue, const struct job *job)
{
    OWNED(error_free) struct error *error = cache_put(job->key, job->role, &job->item);
    if (job->path && !error)
        cache_note_path(job->key, job->path);
    if (error && !queue->has_failed)
        note_tell(queue->settings->notify,
                  "not all sampled files were cached, so rebuilding them will spoil this "
                  "recording: %s: %s",
                  job->path ?: job->role, error->message);
    queue->has_failed |= error != NULL;
}

static void *run(void *argument)
{
    struct cache_queue *queue = argument;
    for (struct job *job; (job = channel_receive(&queue->jobs)); free(job)) {
        if (job->key)
            put(queue, job);
        else
            cache_prune(cache_size_limit());
        free(job->key);
        free(job->role);
        free(job->path);
    }
    return NULL;
}

struct cache_queue *cache_queue_new(const struct record_settings *settings)
{
    struct cache_queue *queue = xcalloc(1, sizeof(*queue));
    queue->settings = settings;
    channel_init(&queue->jobs, SIZE_MAX);
    queue->thread = thread_start(run, queue);
    return queue;
}

void cache_queue_free(struct cache_queue *queue)
{
    if (!queue)
        return;
    channel_close(&queue->jobs);
    pthread_join(queue->thread, NULL);
    channel_cleanup(&queue->jobs);
    map_cleanup(&queue->repeat_times);
    free(queue);
}

void cache_queue_add(struct cache_queue *queue, const char *key, const char *role,
                     struct cache_item item, const char *path)
{
    uint32_t now = (uint32_t)(clock_ns(CLOCK_MONOTONIC) / NS_PER_S);
    uint32_t *repeat_at = map_slot(&queue->repeat_times,
                                   hash_bytes(key, strlen(key)) ^ hash_bytes(role, strlen(role)));
    if (now < *repeat_at)
        return;
    *repeat_at = now + REPEAT_AFTER_SECONDS;
    queue->has_grown = true;
    struct job job = {xstrdup(key), xstrdup(role), xstrdup_or_null(path), item};
    channel_send(&queue->jobs, xmemdup(&job, sizeof(job)), 0);
}

void cache_queue_prune(struct cache_queue *queue)
{
    if (queue->has_grown)
        channel_send(&queue->jobs, xcalloc(1, sizeof(struct job)), 0);
    queue->has_grown = false;
}
