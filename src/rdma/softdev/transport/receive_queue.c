#include "rdma/softdev/transport/receive_queue.h"

#include "base/alloc.h"

static size_t receive_size(uint32_t entries)
{
    return offsetof(struct receive, entries) + entries * sizeof(struct ibv_sge);
}

static char *slot_at(const struct receive_queue *queue, uint32_t position)
{
    return queue->slots +
           (queue->first + position) % queue->capacity * receive_size(queue->max_sge);
}

void receive_queue_init(struct receive_queue *queue, const void *domain, uint32_t capacity,
                        uint32_t max_sge)
{
    *queue = (struct receive_queue){.domain = domain, .max_sge = max_sge};
    receive_queue_resize(queue, capacity);
}

void receive_queue_cleanup(struct receive_queue *queue)
{
    free(queue->slots);
}

void receive_queue_resize(struct receive_queue *queue, uint32_t capacity)
{
    size_t size = receive_size(queue->max_sge);
    char *slots = xcalloc(capacity, size);
    for (uint32_t i = 0; i < queue->count; i++)
        memcpy(slots + i * size, slot_at(queue, i), size);
    free(queue->slots);
    queue->slots = slots;
    queue->capacity = capacity;
    queue->first = 0;
}

int receive_queue_post(struct receive_queue *queue, struct ibv_recv_wr *list,
                       struct ibv_recv_wr **bad)
{
    for (struct ibv_recv_wr *request = list; request; request = request->next) {
        struct receive receive;
        receive.wr_id = request->wr_id;
        receive.count = (uint32_t)request->num_sge;
        if (receive.count > queue->max_sge || queue->count + queue->unpolled >= queue->capacity) {
            *bad = request;
            return receive.count > queue->max_sge ? EINVAL : ENOMEM;
        }
        for (uint32_t i = 0; i < receive.count; i++)
            receive.entries[i] = request->sg_list[i];
        memcpy(slot_at(queue, queue->count++), &receive, receive_size(receive.count));
    }
    return 0;
}

bool receive_queue_take(struct receive_queue *queue, struct receive *receive)
{
    if (!queue->count)
        return false;
    memcpy(receive, slot_at(queue, 0), receive_size(queue->max_sge));
    queue->first = (queue->first + 1) % queue->capacity;
    queue->count--;
    return true;
}
