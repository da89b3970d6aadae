/* Events that wait for the program, and a descriptor that is readable while there are any. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <sys/queue.h>

struct event_queue {
    int fd, bell;
    TAILQ_HEAD(, queued_event) events;
    LIST_ENTRY(event_queue) link;
};

/* These need the device's lock. A failure sets errno. */
bool event_queue_open(struct event_queue *queue);
void event_queue_close(struct event_queue *queue);
/* `taken` is the count, in the event's object, of those that the program must acknowledge. */
void event_queue_push(struct event_queue *queue, struct ibv_async_event event, uint32_t *taken);
/* Drops the events of the object that has this count. */
void event_queue_purge(struct event_queue *queue, const uint32_t *taken);
/* In a forked child: empties every queue, and parts its descriptor from the parent's. */
void event_queues_restart(void);

/* Takes the lock itself. Waits as a read of the descriptor would. Returns 0, or -1 with errno. */
int event_queue_take(struct event_queue *queue, struct ibv_async_event *event);
