/*
 * Commits the faults that its arguments name. A comment "CASE: RULE" marks each line that must be
 * found, and nothing else may be. A status stands for its error completion.
 */
#include "verbs_cases.h"

#include <pthread.h>

static struct ibv_sge entry;
static struct ibv_send_wr wr;
static volatile int outcome;

/* Some providers refuse a faulty request and some take it. Unpolled, it is found once either way.
 */
#define POST() (outcome = ibv_post_send(a.qp, &wr, &bad_send))

static void prepare(enum ibv_qp_type type, enum ibv_wr_opcode opcode)
{
    connect_sides(type);
    entry = entry_of(&a, 8);
    wr = request(opcode, &entry, &b);
}

/* Optimised, these two jump to the library and are not on its stack. */
__attribute__((noinline)) static int post_last(void)
{
    return ibv_post_send(a.qp, &wr, &bad_send); /* tail_calls: outside-region */
}

__attribute__((noinline)) static void destroy_last(void)
{
    ibv_destroy_cq(a.cq); /* tail_calls: destroy-order */
}

static void tail_calls(void)
{
    prepare(IBV_QPT_RC, IBV_WR_RDMA_WRITE);
    destroy_last();
    entry.addr--;
    outcome = post_last();
}

static void read_on_ud(void)
{
    prepare(IBV_QPT_UD, IBV_WR_RDMA_READ);
    POST(); /* read_on_ud: wrong-opcode */
}

static void too_many_entries(void)
{
    prepare(IBV_QPT_RC, IBV_WR_RDMA_WRITE);
    struct ibv_sge entries[64] = {entry};
    wr.sg_list = entries;
    wr.num_sge = 64;
    POST(); /* too_many_entries: bad-request */
}

static void short_atomic(void)
{
    prepare(IBV_QPT_RC, IBV_WR_ATOMIC_FETCH_AND_ADD);
    entry.length = 4;
    POST(); /* short_atomic: bad-request */
}

static void wrong_member(void)
{
    prepare(IBV_QPT_RC, IBV_WR_RDMA_WRITE);
    wr.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD;
    wr.wr.atomic.rkey = 0;
    POST(); /* wrong_member: bad-request */
}

static void no_address_handle(void)
{
    prepare(IBV_QPT_UD, IBV_WR_SEND);
    wr.wr.ud.ah = NULL;
    POST(); /* no_address_handle: bad-request */
}

static void send_too_early(void)
{
    a = make_side(IBV_QPT_RC);
    bring_up_with(a.qp, attributes(0, a.qp->qp_num, gid), IBV_QPS_RTR);
    entry = entry_of(&a, 8);
    wr = request(IBV_WR_SEND, &entry, &a);
    POST(); /* send_too_early: wrong-state */
}

static void receive_too_early(void)
{
    a = make_side(IBV_QPT_RC);
    struct ibv_recv_wr empty = {0};
    outcome = ibv_post_recv(a.qp, &empty, &bad_receive); /* receive_too_early: wrong-state */
}

static void bad_moves(void)
{
    a = make_side(IBV_QPT_RC);
    struct ibv_qp_attr attr = attributes(IBV_QPS_RTR, a.qp->qp_num, gid);
    MUST(ibv_modify_qp(a.qp, &attr, TO_RTR)); /* bad_moves: modify-qp */
    bring_up_with(a.qp, attr, IBV_QPS_INIT);
    int lacking = TO_RTR & ~IBV_QP_MIN_RNR_TIMER;
    MUST(ibv_modify_qp(a.qp, &attr, lacking));              /* bad_moves: modify-qp */
    MUST(ibv_modify_qp(a.qp, &attr, TO_RTR | IBV_QP_QKEY)); /* bad_moves: modify-qp */
    attr.ah_attr.is_global = 0;
    MUST(ibv_modify_qp(a.qp, &attr, TO_RTR)); /* bad_moves: modify-qp */
}

static void one_byte_over(void)
{
    prepare(IBV_QPT_RC, IBV_WR_RDMA_WRITE);
    entry.addr += BUFFER_SIZE - 7;
    POST();                                /* one_byte_over: outside-region LOC_PROT_ERR */
    enum ibv_wc_status status = await(&a); /* newer versions of rdma_rxe only flush it */
    MUST(status == IBV_WC_LOC_PROT_ERR || status == IBV_WC_WR_FLUSH_ERR);
}

static void address_for_iova(void)
{
    prepare(IBV_QPT_RC, IBV_WR_RDMA_WRITE);
    ibv_dereg_mr(a.mr);
    MUST(a.mr = ibv_reg_mr_iova(pd, a.buffer, BUFFER_SIZE, 0x10000, ALL_ACCESS));
    entry.lkey = a.mr->lkey;
    POST(); /* address_for_iova: outside-region */
}

static void stale_lkey(void)
{
    prepare(IBV_QPT_RC, IBV_WR_RDMA_WRITE);
    ibv_dereg_mr(a.mr);
    a.mr = NULL;
    POST(); /* stale_lkey: stale-lkey */
}

static void other_domain(void)
{
    prepare(IBV_QPT_RC, IBV_WR_RDMA_WRITE);
    struct ibv_pd *other = ibv_alloc_pd(context);
    struct ibv_mr *mr = ibv_reg_mr(other, a.buffer, BUFFER_SIZE, 0);
    entry.lkey = mr->lkey;
    POST(); /* other_domain: foreign-lkey */
    free_side(&a);
    ibv_dereg_mr(mr);
    ibv_dealloc_pd(other);
}

static void made_up_lkey(void)
{
    prepare(IBV_QPT_RC, IBV_WR_RDMA_WRITE);
    entry.lkey = 0x7654321;
    POST(); /* made_up_lkey: foreign-lkey */
}

static void read_only_target(void)
{
    prepare(IBV_QPT_RC, IBV_WR_RDMA_READ);
    ibv_dereg_mr(a.mr);
    int access = IBV_ACCESS_REMOTE_WRITE;
    MUST(!ibv_reg_mr(pd, a.buffer, 8, access)); /* read_only_target: missing-access */
    a.mr = ibv_reg_mr(pd, a.buffer, BUFFER_SIZE, 0);
    entry.lkey = a.mr->lkey;
    POST(); /* read_only_target: missing-access */
}

static void long_inline(void)
{
    prepare(IBV_QPT_RC, IBV_WR_RDMA_WRITE);
    entry.length = 4096;
    wr.send_flags |= IBV_SEND_INLINE;
    POST(); /* long_inline: inline-too-long */
}

static void odd_atomic(void)
{
    prepare(IBV_QPT_RC, IBV_WR_ATOMIC_FETCH_AND_ADD);
    wr.wr.atomic.remote_addr += 4;
    POST(); /* odd_atomic: misaligned-atomic */
}

static void never_signals(void)
{
    prepare(IBV_QPT_RC, IBV_WR_RDMA_WRITE);
    wr.send_flags = 0;
    for (int i = 0; i < 8 * DEPTH; i++)
        POST(); /* never_signals: send-queue-full */
}

static void never_polls(void)
{
    connect_sides(IBV_QPT_RC);
    MUST(ibv_post_send(a.qp, long_list(), &bad_send)); /* never_polls: send-queue-full */
}

static void long_batch(void)
{
    struct ibv_qp_ex *qp = connect_extended();
    for (int i = 0; i < 3 * DEPTH; i++) {
        ibv_wr_rdma_write(qp, b.mr->rkey, (uintptr_t)b.buffer);
        ibv_wr_set_sge(qp, a.mr->lkey, (uintptr_t)a.buffer, 8);
    }
    MUST(ibv_wr_complete(qp)); /* long_batch: send-queue-full */
}

static void small_cq(void)
{
    a = make_side_on(ibv_create_cq(context, 2, NULL, NULL, 0), NULL, IBV_QPT_RC, 0);
    join(&a, (b = make_side(IBV_QPT_RC), &b));
    entry = entry_of(&a, 8);
    wr = request(IBV_WR_RDMA_WRITE, &entry, &b);
    for (int i = 0; i <= a.cq->cqe; i++)
        POST(); /* small_cq: cq-too-small */
}

static void early_dereg(void)
{
    prepare(IBV_QPT_RC, IBV_WR_RDMA_WRITE);
    POST();
    ibv_dereg_mr(a.mr); /* early_dereg: deregistered-in-flight */
    a.mr = NULL;
    receive(&b, 8);
    ibv_dereg_mr(b.mr); /* early_dereg: deregistered-in-flight */
    b.mr = NULL;
}

static void early_unmap(void)
{
    prepare(IBV_QPT_RC, IBV_WR_RDMA_WRITE);
    POST();
    munmap(a.buffer + 4096, 4096);
    MUST(munmap(a.buffer, 4096) == 0); /* early_unmap: unmapped-in-flight */
    POST();                            /* early_unmap: unmapped-region */
}

enum { LARGE = 40 << 20 }; /* malloc maps this much apart, whatever was freed before */

/* Leaves a request in flight from the block's second page. */
static char *in_use(char *block)
{
    prepare(IBV_QPT_RC, IBV_WR_RDMA_WRITE);
    MUST(ibv_dereg_mr(a.mr) == 0 && (a.mr = ibv_reg_mr(pd, a.buffer = block + 4096, 64, 0)));
    entry = entry_of(&a, 8);
    POST();
    return block;
}

static void *volatile resized;

__attribute__((noinline)) static void free_last(void *block)
{
    free(block); /* early_free: unmapped-in-flight */
}

static void early_free(void)
{
    free_last(in_use(aligned_alloc(4096, LARGE)));
    POST(); /* early_free: unmapped-region */
}

static void early_realloc(void)
{
    resized = realloc(in_use(malloc(LARGE)), LARGE / 2);
    resized = realloc(resized, 100); /* early_realloc: unmapped-in-flight */
    free(resized);
}

static void early_remap(void)
{
    char *block = in_use(new_buffer()), *target = new_buffer();
    int move = MREMAP_MAYMOVE | MREMAP_FIXED;
    MUST(mremap(block, 8192, 8192, 0) == block && mremap(block, 8192, 0, 0) == MAP_FAILED);
    resized = mremap(block, 8192, 8192, move, target); /* early_remap: unmapped-in-flight */
    MUST(resized == target);
}

static void changed_buffer(void)
{
    prepare(IBV_QPT_RC, IBV_WR_RDMA_WRITE);
    POST(); /* changed_buffer: buffer-changed */
    a.buffer[7] = 1;
    await(&a);
}

static void wrong_order(void)
{
    prepare(IBV_QPT_RC, IBV_WR_SEND);
    MUST(ibv_destroy_cq(a.cq)); /* wrong_order: destroy-order */
    MUST(ibv_dealloc_pd(pd));   /* wrong_order: destroy-order */
}

static void *destroy_cq(void *cq)
{
    MUST(ibv_destroy_cq(cq) == 0); /* unacknowledged: unacknowledged-events */
    return NULL;
}

/* The test ends the program's input once it has seen the finding. */
static void unacknowledged(void)
{
    struct ibv_comp_channel *channel = ibv_create_comp_channel(context);
    a = make_side_on(ibv_create_cq(context, DEPTH, NULL, channel, 0), NULL, IBV_QPT_RC, 0);
    join(&a, (b = make_side(IBV_QPT_RC), &b));
    entry = entry_of(&a, 8);
    wr = request(IBV_WR_RDMA_WRITE, &entry, &b);
    ibv_req_notify_cq(a.cq, 0);
    POST();
    struct ibv_cq *cq;
    void *unused;
    MUST(ibv_get_cq_event(channel, &cq, &unused) == 0);
    a.cq = NULL;
    free_side(&a);
    pthread_t thread;
    pthread_create(&thread, NULL, destroy_cq, cq);
    getchar();
    ibv_ack_cq_events(cq, 1);
    pthread_join(thread, NULL);
    ibv_destroy_comp_channel(channel);
}

static void destroyed_twice(void)
{
    struct ibv_cq *cq = ibv_create_cq(context, DEPTH, NULL, NULL, 0);
    ibv_destroy_cq(cq);
    ibv_destroy_cq(cq); /* destroyed_twice: use-after-destroy */
    _exit(0);
}

static void leak(void)
{
    for (int i = 0; i < 3; i++)
        MUST(ibv_create_cq(context, DEPTH, NULL, NULL, 0)); /* leak: leak */
}

static void revoked_rkey(void)
{
    prepare(IBV_QPT_RC, IBV_WR_RDMA_WRITE);
    receive(&a, 8);
    receive(&a, 8);
    ibv_dereg_mr(b.mr); /* the peer's reason */
    b.mr = NULL;
    POST(); /* revoked_rkey: REM_ACCESS_ERR */
    MUST(await(&a) == IBV_WC_REM_ACCESS_ERR);
    MUST(await(&a) == IBV_WC_WR_FLUSH_ERR && await(&a) == IBV_WC_WR_FLUSH_ERR);
}

static void flushed_by_peer(void)
{
    prepare(IBV_QPT_RC, IBV_WR_RDMA_WRITE);
    struct ibv_sge room = entry_of(&b, 8);
    struct ibv_recv_wr receipt = {.sg_list = &room, .num_sge = 1};
    outcome = ibv_post_recv(b.qp, &receipt, &bad_receive); /* flushed_by_peer: WR_FLUSH_ERR */
    wr.wr.rdma.remote_addr--;
    POST(); /* flushed_by_peer: REM_ACCESS_ERR */
    MUST(await(&a) && await(&b));
}

static void same_wr_id(void)
{
    prepare(IBV_QPT_RC, IBV_WR_RDMA_WRITE);
    wr.send_flags = 0;
    POST();
    wr.wr.rdma.remote_addr += BUFFER_SIZE;
    POST(); /* same_wr_id: REM_ACCESS_ERR */
    MUST(await(&a) == IBV_WC_REM_ACCESS_ERR);
}

static void no_receive(void)
{
    prepare(IBV_QPT_RC, IBV_WR_SEND);
    POST(); /* no_receive: RNR_RETRY_EXC_ERR */
    MUST(await(&a) == IBV_WC_RNR_RETRY_EXC_ERR);
}

static void short_receive(void)
{
    prepare(IBV_QPT_RC, IBV_WR_SEND);
    struct ibv_sge small = entry_of(&b, 4);
    struct ibv_recv_wr receipt = {.sg_list = &small, .num_sge = 1};
    MUST(!ibv_post_recv(b.qp, &receipt, &bad_receive)); /* short_receive: LOC_LEN_ERR */
    POST();                                             /* short_receive: REM_INV_REQ_ERR */
    MUST(await(&b) && await(&a));
}

static void victim_of_peer(void)
{
    prepare(IBV_QPT_RC, IBV_WR_RDMA_WRITE);
    wr.wr.rdma.rkey ^= 0x550000;
    POST();
    struct ibv_async_event event;
    MUST(!ibv_get_async_event(context, &event)); /* victim_of_peer: async-error */
    ibv_ack_async_event(&event);
}

static void extended_entry(void)
{
    struct ibv_qp_ex *qp = connect_extended();
    ibv_wr_rdma_write(qp, b.mr->rkey, (uintptr_t)b.buffer);
    ibv_wr_set_sge(qp, a.mr->lkey, (uintptr_t)a.buffer - 1, 8); /* extended_entry: outside-region */
    outcome = ibv_wr_complete(qp);
}

static void extended_error(void)
{
    struct ibv_qp_ex *qp = connect_extended();
    ibv_wr_rdma_write(qp, b.mr->rkey, 8); /* extended_error: REM_ACCESS_ERR */
    ibv_wr_set_sge(qp, a.mr->lkey, (uintptr_t)a.buffer, 8);
    MUST(ibv_wr_complete(qp) == 0);
    while (ibv_start_poll((struct ibv_cq_ex *)a.cq, &(struct ibv_poll_cq_attr){0}))
        usleep(50);
    ibv_end_poll((struct ibv_cq_ex *)a.cq);
}

static void shared_receive(void)
{
    struct ibv_srq *srq = ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {DEPTH, 1}});
    a = make_side_on(ibv_create_cq(context, DEPTH, NULL, NULL, 0), srq, IBV_QPT_RC, 0);
    entry = entry_of(&a, BUFFER_SIZE + 1);
    struct ibv_recv_wr over = {.sg_list = &entry, .num_sge = 1};
    outcome = ibv_post_srq_recv(srq, &over, &bad_receive); /* shared_receive: outside-region */
    MUST(ibv_destroy_srq(srq));                            /* shared_receive: destroy-order */
    free_side(&a);
    ibv_destroy_srq(srq);
}

static const struct named_case cases[] = {
    CASE(tail_calls),
    CASE(read_on_ud),
    CASE(too_many_entries),
    CASE(short_atomic),
    CASE(no_address_handle),
    CASE(send_too_early),
    CASE(receive_too_early),
    CASE(bad_moves),
    CASE(one_byte_over),
    CASE(address_for_iova),
    CASE(stale_lkey),
    CASE(other_domain),
    CASE(made_up_lkey),
    CASE(read_only_target),
    CASE(long_inline),
    CASE(odd_atomic),
    CASE(never_signals),
    CASE(small_cq),
    CASE(early_dereg),
    CASE(early_unmap),
    CASE(early_free),
    CASE(early_realloc),
    CASE(early_remap),
    CASE(changed_buffer),
    CASE(wrong_order),
    CASE(unacknowledged),
    CASE(destroyed_twice),
    CASE(leak),
    CASE(wrong_member),
    CASE(flushed_by_peer),
    CASE(revoked_rkey),
    CASE(same_wr_id),
    CASE(no_receive),
    CASE(short_receive),
    CASE(victim_of_peer),
    CASE(extended_entry),
    CASE(extended_error),
    CASE(shared_receive),
    CASE(never_polls),
    CASE(long_batch),
    {0},
};

int main(int argc, char **argv)
{
    (void)argc;
    return run_cases(cases, argv + 1);
}
