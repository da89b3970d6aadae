/*
 * verbs_peer serve FAULT | verbs_peer write: two programs that are started apart. Each prints its
 * address, reads the other's, and says when it is ready. The writer starts at its next line of
 * input.
 */
#include "verbs_rig.h"

struct address {
    union ibv_gid gid;
    uint64_t buffer, qp, rkey;
};

static struct address exchange(const struct side *side)
{
    struct address peer;
    printf("address %llx %llx %lx %x %x\n", gid.global.subnet_prefix, gid.global.interface_id,
           (uintptr_t)side->buffer, side->qp->qp_num, side->mr->rkey);
    fflush(stdout);
    MUST(scanf("address %llx %llx %lx %lx %lx", &peer.gid.global.subnet_prefix,
               &peer.gid.global.interface_id, &peer.buffer, &peer.qp, &peer.rkey) == 5);
    getchar();
    return peer;
}

int main(int argc, char **argv)
{
    const char *fault = argc > 2 ? argv[2] : "";
#define IS(name) (strcmp(fault, name) == 0)
    open_device();
    struct side side = make_side(IBV_QPT_RC);
    if (IS("read-only")) {
        ibv_dereg_mr(side.mr);
        side.mr = ibv_reg_mr(pd, side.buffer, 8, IBV_ACCESS_REMOTE_READ); /* read-only */
    }
    struct address peer = exchange(&side);
    struct ibv_qp_attr attr = attributes(0, peer.qp, peer.gid);
    attr.timeout = argc > 2 || !getenv("IMPATIENT") ? attr.timeout : 10;
    attr.qp_access_flags = IS("closed-qp") ? 0 : attr.qp_access_flags;
    bring_up_with(side.qp, attr, IS("not-ready") ? IBV_QPS_INIT : IBV_QPS_RTS);
    if (IS("revoked")) {
        ibv_dereg_mr(side.mr); /* revoked */
        side.mr = NULL;
    }
    if (IS("destroyed")) {
        ibv_destroy_qp(side.qp); /* destroyed */
        side.qp = NULL;
    }
    puts("ready");
    fflush(stdout);
    if (IS("gone"))
        return 1;
    getchar();
    if (argc == 2) {
        struct ibv_sge entry = entry_of(&side, 8);
        struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE, &entry, &side);
        wr.wr.rdma.remote_addr = peer.buffer;
        wr.wr.rdma.rkey = peer.rkey;
        MUST(ibv_post_send(side.qp, &wr, &bad_send) == 0); /* the write */
        await(&side);
    }
    free_side(&side);
    close_device();
    return 0;
}
