/* Memory that the provider allocates for the program. Here it is ordinary memory. */
#include "rdma/softdev/device/engine/device.h"
#include "rdma/softdev/device/entries.h"

#include <sys/mman.h>

struct ibv_buf {
    struct ibv_pd *pd;
    void *start;
    size_t size;
};

void *roce_ibv_alloc_buf(struct ibv_pd *pd, size_t size, struct ibv_buf **buffer)
{
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    *buffer = xmemdup(&(struct ibv_buf){pd, start, size}, sizeof(**buffer));
    return start;
}

void roce_ibv_free_buf(struct ibv_buf *buffer)
{
    munmap(buffer->start, buffer->size);
    free(buffer);
}

int roce_ibv_export_buf_dmabuf_fd(struct ibv_buf *buffer)
{
    (void)buffer;
    errno = ENODATA;
    return -1;
}

static bool holds(const struct ibv_buf *buffer, const struct ibv_pd *pd, const void *address,
                  size_t length)
{
    size_t offset = (uintptr_t)address - (uintptr_t)buffer->start;
    return buffer->pd == pd && offset <= buffer->size && length <= buffer->size - offset;
}

struct ibv_mr *roce_ibv_reg_buf_mr(struct ibv_pd *pd, struct ibv_buf *buffer, void *address,
                                   size_t length, int access)
{
    return holds(buffer, pd, address, length) ? roce_ibv_reg_mr(pd, address, length, access)
                                              : refused(EINVAL);
}

struct ibv_mr *roce_ibv_reg_mr_ex(struct ibv_pd *pd, struct ibv_mr_init_attr *attr)
{
    const struct mr_request *request = (const void *)attr;
    if (request->has & ~(uint64_t)(MR_HAS_IOVA | MR_HAS_ADDRESS | MR_HAS_BUFFER))
        return refused(EOPNOTSUPP);
    if (!(request->has & MR_HAS_ADDRESS) ||
        (request->has & MR_HAS_BUFFER &&
         !holds(request->buffer, pd, request->address, request->length)))
        return refused(EINVAL);
    return roce_ibv_reg_mr_iova2(pd, request->address, request->length, mr_request_iova(request),
                                 (unsigned)request->access);
}
