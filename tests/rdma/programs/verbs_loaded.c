/* Reaches libibverbs as NCCL does, and posts a receive too early. */
#include <dlfcn.h>
#include <infiniband/verbs.h>

#define CALL(name) ((__typeof__(&(name)))dlvsym(library, #name, "IBVERBS_1.1"))

int main(void)
{
    void *library = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);
    struct ibv_context *context = CALL(ibv_open_device)(*CALL(ibv_get_device_list)(NULL));
    struct ibv_cq *cq = CALL(ibv_create_cq)(context, 4, NULL, NULL, 0);
    struct ibv_qp_init_attr attr = {NULL, cq, cq, NULL, {1, 1, 1, 1, 0}, IBV_QPT_RC, 0};
    struct ibv_qp *qp = CALL(ibv_create_qp)(CALL(ibv_alloc_pd)(context), &attr);
    struct ibv_recv_wr empty = {0}, *bad;
    ibv_post_recv(qp, &empty, &bad); /* too early */
    return 1;
}
