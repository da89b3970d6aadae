/* Correct uses of verbs that look like faults, and the ways in which programs are put together. */
#include "verbs_cases.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

enum { THREADS = 4, ROUNDS = 200 };

static void write_from(struct ibv_sge entry, unsigned flags)
{
    struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE, &entry, &b), *bad;
    wr.send_flags = flags;
    MUST(ibv_post_send(a.qp, &wr, &bad) == 0);
    MUST(!(flags & IBV_SEND_SIGNALED) || await(&a) == IBV_WC_SUCCESS);
}

static void write_through(struct ibv_mr *mr, uint64_t address)
{
    MUST(mr);
    write_from((struct ibv_sge){address, 8, mr->lkey}, IBV_SEND_SIGNALED);
    MUST(ibv_dereg_mr(mr) == 0);
}

static void iova(void)
{
    connect_sides(IBV_QPT_RC);
    write_through(ibv_reg_mr_iova(pd, a.buffer, BUFFER_SIZE, 0x10000, 0),
                  0x10000 + BUFFER_SIZE - 8);
    write_through(ibv_reg_mr_iova(pd, a.buffer, BUFFER_SIZE, 0, 0), 0);
}

static void on_demand(void)
{
    connect_sides(IBV_QPT_RC);
    write_through(ibv_reg_mr(pd, NULL, SIZE_MAX, IBV_ACCESS_ON_DEMAND), (uintptr_t)&a);
    struct ibv_mr *mr = ibv_reg_mr(pd, a.buffer, BUFFER_SIZE, IBV_ACCESS_ON_DEMAND);
    munmap(a.buffer, BUFFER_SIZE);
    MUST(mmap(a.buffer, BUFFER_SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
         a.buffer);
    write_through(mr, (uintptr_t)a.buffer);
}

/* Inline data and empty entries need no key, and the last byte of a region is inside it. */
static void edges(void)
{
    connect_sides(IBV_QPT_RC);
    char text[32] = "";
    write_from((struct ibv_sge){(uintptr_t)text, sizeof(text), 0xbad},
               IBV_SEND_SIGNALED | IBV_SEND_INLINE);
    write_from((struct ibv_sge){0, 0, a.mr->lkey}, IBV_SEND_SIGNALED);
    write_from((struct ibv_sge){(uintptr_t)a.buffer + BUFFER_SIZE - 1, 1, a.mr->lkey},
               IBV_SEND_SIGNALED);
}

static void few_signals(void)
{
    connect_sides(IBV_QPT_RC);
    for (int i = 1; i <= 10 * DEPTH; i++)
        write_from(entry_of(&a, 100), i % DEPTH ? 0 : IBV_SEND_SIGNALED);
    MUST(ibv_dereg_mr(a.mr) == 0);
    a.mr = NULL;
}

/* The answer shows that the unsignalled send is done with its buffer. */
static void answered(void)
{
    connect_sides(IBV_QPT_RC);
    receive(&a, 8);
    receive(&b, 8);
    struct ibv_sge question = entry_of(&a, 8), answer = entry_of(&b, 8);
    struct ibv_send_wr ask = request(IBV_WR_SEND, &question, &b),
                       reply = request(IBV_WR_SEND, &answer, &a);
    ask.send_flags = 0;
    MUST(!ibv_post_send(a.qp, &ask, &bad_send) && !await(&b));
    b.buffer[0] = 1;
    MUST(!ibv_post_send(b.qp, &reply, &bad_send) && !await(&b) && !await(&a));
    write_from(entry_of(&a, 8), IBV_SEND_SIGNALED);
}

static void drained(void)
{
    connect_sides(IBV_QPT_RC);
    receive(&a, 8);
    MUST(!ibv_modify_qp(a.qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE));
    MUST(ibv_dereg_mr(a.mr) == 0 && await(&a) == IBV_WC_WR_FLUSH_ERR);
    a.mr = NULL;
    receive(&b, 8);
    MUST(!ibv_modify_qp(b.qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RESET}, IBV_QP_STATE));
    MUST(ibv_dereg_mr(b.mr) == 0);
    b.mr = NULL;
}

/* A batch that is aborted never reaches the device, whatever is in it. */
static void aborted(void)
{
    struct ibv_qp_ex *qp = connect_extended();
    qp->wr_flags = 0;
    for (int i = 0; i < 3 * DEPTH; i++) {
        ibv_wr_rdma_write(qp, b.mr->rkey, (uintptr_t)b.buffer);
        ibv_wr_set_sge(qp, a.mr->lkey, (uintptr_t)a.buffer - 1, 8);
    }
    ibv_wr_abort(qp);
    write_from(entry_of(&a, 8), IBV_SEND_SIGNALED);
}

/* Posts until the queue is full, polls, and posts the rest. */
static void pushed_back(void)
{
    connect_sides(IBV_QPT_RC);
    int polled = 0;
    for (struct ibv_send_wr *rest = long_list(); ibv_post_send(a.qp, rest, &rest); polled++)
        MUST(await(&a) == IBV_WC_SUCCESS);
    for (MUST(polled); polled < 3 * DEPTH; polled++)
        MUST(await(&a) == IBV_WC_SUCCESS);
}

/* All share one QP and one CQ, and each has regions of its own come and go. */
static void *work(void *unused)
{
    for (int i = 0; i < ROUNDS; i++) {
        write_from(entry_of(&a, 10), IBV_SEND_SIGNALED);
        struct side own = make_side(IBV_QPT_RC);
        char *buffer = own.buffer;
        free_side(&own);
        munmap(buffer, BUFFER_SIZE);
    }
    return unused;
}

static void threads(void)
{
    connect_sides(IBV_QPT_RC);
    pthread_t ids[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&ids[i], NULL, work, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(ids[i], NULL);
}

/* One child does nothing with what it inherits, and one has a device of its own. */
static void forks(void)
{
    connect_sides(IBV_QPT_RC);
    for (int works = 0, status; works < 2; works++) {
        if (fork() == 0) {
            if (works) {
                open_device();
                iova();
                free_side(&a);
                free_side(&b);
                close_device();
            }
            exit(0);
        }
        MUST(wait(&status) > 0 && status == 0);
    }
    write_from(entry_of(&a, 8), IBV_SEND_SIGNALED);
}

__attribute__((noinline)) static void fail_once(void)
{
    connect_sides(IBV_QPT_RC);
    struct ibv_sge entry = entry_of(&a, 8);
    struct ibv_send_wr wr = request(IBV_WR_RDMA_WRITE, &entry, &b);
    wr.wr.rdma.remote_addr = 8;
    MUST(!ibv_post_send(a.qp, &wr, &bad_send) && await(&a) == IBV_WC_REM_ACCESS_ERR);
    free_side(&a);
    free_side(&b);
}

static void two_callers(void)
{
    for (volatile int i = 0; i < 2; i++) {
        fail_once(); /* the first caller */
        fail_once(); /* the second caller */
    }
}

static void fails_on_request(void)
{
    for (int done = 0; printf("done %d\n", done), fflush(stdout), getchar() != EOF; done++)
        fail_once();
}

static void killed(void)
{
    fail_once();
    edges();
    raise(SIGKILL);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
__attribute__((noinline)) static void fault_by_path(unsigned path)
{
    struct ibv_sge entry = {1, 1, 0x7654321};
    if (path == 1)
        (void)!ibv_post_recv(a.qp, &(struct ibv_recv_wr){.sg_list = &entry, .num_sge = 1},
                             &bad_receive);
    if (path > 1 && path & 1)
        fault_by_path(path / 2);
    __asm__ volatile("nop");
    if (path > 1 && !(path & 1))
        fault_by_path(path / 2);
    __asm__ volatile("");
}

/* A thousand stacks, twenty times each. */
static void flood(void)
{
    connect_sides(IBV_QPT_RC);
    for (unsigned i = 0; i < 20000; i++)
        fault_by_path(1024 + i % 1000);
}

/* More queues and regions than the checker keeps the history of. */
static void churn(void)
{
    connect_sides(IBV_QPT_RC);
    for (int i = 0; i < 20000; i++) {
        char *buffer = new_buffer();
        struct ibv_mr *mr = ibv_reg_mr(pd, buffer, BUFFER_SIZE, 0);
        MUST(mr && ibv_dereg_mr(mr) == 0 && munmap(buffer, BUFFER_SIZE) == 0);
    }
    for (int i = 0; i < 5000; i++) {
        struct side own = make_side(IBV_QPT_RC);
        bring_up_with(own.qp, attributes(0, 0, gid), IBV_QPS_INIT);
        receive(&own, 8);
        free_side(&own);
    }
    write_from(entry_of(&a, 8), IBV_SEND_SIGNALED);
}

static void vendor_library(void)
{
    void *message[16] = {0};
    int (*command)(void *, void *, size_t, void *, size_t) =
        (int (*)(void *, void *, size_t, void *, size_t))dlsym(dlopen("libmlx5.so.1", RTLD_NOW),
                                                               "mlx5dv_devx_general_cmd");
    MUST(command(context, message, 0, message, 0) != 0);
}

static const struct named_case cases[] = {
    CASE(iova),
    CASE(on_demand),
    CASE(edges),
    CASE(few_signals),
    CASE(answered),
    CASE(drained),
    CASE(threads),
    CASE(forks),
    CASE(two_callers),
    CASE(fails_on_request),
    CASE(killed),
    CASE(flood),
    CASE(churn),
    CASE(vendor_library),
    CASE(aborted),
    CASE(pushed_back),
    {0},
};

int main(int argc, char **argv)
{
    (void)argc;
    return run_cases(cases, argv + 1);
}
