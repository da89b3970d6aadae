/* Uses verbs that are newer than rdma-core 44 where it finds them, as portable programs do. */
#include "verbs_cases.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>

/* Under names of their own, since the headers may declare them too. */
struct buffer;
struct registration {
    size_t length;
    int access;
    uint64_t mask, iova;
    void *address;
    uint64_t rest[4];
};
#define NEWER(name) __asm__(#name) __attribute__((weak))
struct ibv_mr *register_extended(struct ibv_pd *, struct registration *) NEWER(ibv_reg_mr_ex);
void *allocate(struct ibv_pd *, size_t, struct buffer **) NEWER(ibv_alloc_buf);
struct ibv_mr *register_buffer(struct ibv_pd *, struct buffer *, void *, size_t, int)
    NEWER(ibv_reg_buf_mr);
void release(struct buffer *) NEWER(ibv_free_buf);

static void write_from(struct ibv_mr *mr, char *bytes)
{
    MUST(mr);
    memcpy(bytes, "letters", 8);
    memset(b.buffer, 0, 8);
    struct ibv_sge entry = {(uintptr_t)bytes, 8, mr->lkey};
    struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE, &entry, &b);
    MUST(!ibv_post_send(a.qp, &wr, &bad_send) && await(&a) == IBV_WC_SUCCESS);
    MUST(!memcmp(b.buffer, bytes, 8) && !ibv_dereg_mr(mr));
}

static void registers(void)
{
    enum { HAS_ADDRESS = 2 };
    static char own[8];
    connect_sides(IBV_QPT_RC);
    write_from(register_extended(pd, &(struct registration){8, 0, HAS_ADDRESS, .address = own}),
               own);
    struct buffer *buffer;
    char *given = allocate(pd, 4096, &buffer);
    MUST(given && !register_buffer(pd, buffer, given + 1, 4096, 0));
    write_from(register_buffer(pd, buffer, given + 8, 8, 0), given + 8);
    release(buffer);
}

/* Without a device. A function that only a weak reference finds is a stand-in, and must refuse. */
static int probe(void)
{
    bool is_found = dlsym(RTLD_DEFAULT, "ibv_alloc_buf");
    printf("found: %d, error: %d\n", is_found, dlerror() != NULL);
    MUST(is_found || !allocate || (!allocate(NULL, 1, NULL) && errno == EOPNOTSUPP));
    return 0;
}

int main(int argc, char **argv)
{
    return argc > 1 ? run_cases((struct named_case[]){CASE(registers), {0}}, argv + 1) : probe();
}
