#include "rdma/softdev/device/engine/event_queue.h"

#include "rdma/softdev/device/engine/device.h"

#include <fcntl.h>
#include <sys/syscall.h>

struct queued_event {
    TAILQ_ENTRY(queued_event) link;
    struct ibv_async_event event;
    uint32_t *taken;
};

static LIST_HEAD(, event_queue) queues;

bool event_queue_open(struct event_queue *queue)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair))
        return false;
    *queue = (struct event_queue){.fd = pair[0], .bell = pair[1]};
    TAILQ_INIT(&queue->events);
    LIST_INSERT_HEAD(&queues, queue, link);
    return true;
}

static void drop_all(struct event_queue *queue)
{
    for (struct queued_event *each = TAILQ_FIRST(&queue->events), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        free(each);
    }
    TAILQ_INIT(&queue->events);
}

void event_queue_close(struct event_queue *queue)
{
    drop_all(queue);
    LIST_REMOVE(queue, link);
    close_cleanup(&queue->fd);
    close_cleanup(&queue->bell);
}

/* Each event rings, for edge-triggered epoll. The bare system calls are not cancellation points. */
void event_queue_push(struct event_queue *queue, struct ibv_async_event event, uint32_t *taken)
{
    struct queued_event *queued = xmalloc(sizeof(*queued));
    *queued = (struct queued_event){.event = event, .taken = taken};
    TAILQ_INSERT_TAIL(&queue->events, queued, link);
    syscall(SYS_sendto, queue->bell, "", 1L, MSG_DONTWAIT | MSG_NOSIGNAL, NULL, 0);
}

static void remove_event(struct event_queue *queue, struct queued_event *queued)
{
    TAILQ_REMOVE(&queue->events, queued, link);
    free(queued);
    char rings[512];
    while (TAILQ_EMPTY(&queue->events) && syscall(SYS_recvfrom, queue->fd, rings, sizeof(rings),
                                                  MSG_DONTWAIT, NULL, NULL) == sizeof(rings))
        continue;
}

void event_queue_purge(struct event_queue *queue, const uint32_t *taken)
{
    for (struct queued_event *each = TAILQ_FIRST(&queue->events), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->taken == taken)
            remove_event(queue, each);
    }
}

void event_queues_restart(void)
{
    for (struct event_queue *queue = LIST_FIRST(&queues); queue; queue = LIST_NEXT(queue, link)) {
        drop_all(queue);
        close_cleanup(&queue->bell);
        int pair[2];
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair))
            continue;
        fcntl(pair[0], F_SETFL, fcntl(queue->fd, F_GETFL));
        dup3(pair[0], queue->fd, O_CLOEXEC);
        close(pair[0]);
        queue->bell = pair[1];
    }
}

static bool take_first(struct event_queue *queue, struct ibv_async_event *event)
{
    DEVICE_SCOPE();
    struct queued_event *first = TAILQ_FIRST(&queue->events);
    if (!first)
        return false;
    *event = first->event;
    ++*first->taken;
    remove_event(queue, first);
    return true;
}

/* A peek honours O_NONBLOCK, SA_RESTART and cancellation, and leaves the ring for the taker. */
int event_queue_take(struct event_queue *queue, struct ibv_async_event *event)
{
    while (!take_first(queue, event)) {
        ssize_t size = recv(queue->fd, &(char){0}, 1, MSG_PEEK);
        if (size == 0)
            errno = EIO;
        if (size <= 0)
            return -1;
    }
    return 0;
}
