/* For programs of cases that use plain libibverbs. Each is run as `PROGRAM CASE [ARGUMENT]`. */
#pragma once

#include <arpa/inet.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MEMORY = 1 << 20, PAGE = 4096, QKEY = 0x1234, GRH = 40, PATIENCE_MS = 60000 };
enum {
    REMOTE = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
    ALL_ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | REMOTE,
    INIT_MASK = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT,
    PEER_MASK = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
    RESPONDER_MASK = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
    RETRY_MASK = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
};

#define CHECK_EQUAL(actual, expected) \
    check_equal((long)(actual), (long)(expected), #actual, __LINE__)
#define CHECK(condition) check_equal(!!(condition), 1, #condition, __LINE__)

static inline void check_equal(long actual, long expected, const char *text, int line)
{
    if (actual == expected)
        return;
    fprintf(stderr, "line %d: %s is %ld, not %ld (errno %d)\n", line, text, actual, expected,
            errno);
    exit(1);
}

static struct ibv_context *context;
static struct ibv_pd *pd;
static const char *argument;

/* A case changes these before it makes or connects a queue pair. */
static struct ibv_qp_init_attr_ex shape = {.qp_type = IBV_QPT_RC, .cap = {64, 64, 4, 4, 128}};
static struct ibv_qp_attr settings = {.path_mtu = IBV_MTU_1024,
                                      .qkey = QKEY,
                                      .qp_access_flags = REMOTE,
                                      .max_rd_atomic = 4,
                                      .max_dest_rd_atomic = 4,
                                      .min_rnr_timer = 12,
                                      .port_num = 1,
                                      .timeout = 18,
                                      .retry_cnt = 7,
                                      .rnr_retry = 7};

/* What a peer has to know. */
struct card {
    union ibv_gid gid;
    uint32_t qp_number, rkey;
    uint64_t address;
};

struct end {
    struct ibv_qp *qp;
    struct ibv_cq *cq;
    struct ibv_mr *mr;
    uint8_t *memory;
    struct card own, peer;
};

static inline void open_device(void)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    CHECK(list && (context = ibv_open_device(list[0])) && (pd = ibv_alloc_pd(context)));
    ibv_free_device_list(list);
}

static inline uint8_t *map(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static inline struct ibv_qp *make_qp(struct ibv_cq *cq)
{
    struct ibv_qp_init_attr_ex attr = shape;
    attr.send_cq = attr.recv_cq = cq;
    attr.pd = pd;
    attr.comp_mask =
        IBV_QP_INIT_ATTR_PD | (attr.send_ops_flags ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0);
    return ibv_create_qp_ex(context, &attr);
}

/* It makes a completion queue, unless it is given one. */
static inline struct end make_end(struct ibv_cq *cq)
{
    static int gid_index;
    struct end end = {.cq = cq ? cq : ibv_create_cq(context, 4096, NULL, NULL, 0),
                      .memory = map(MEMORY)};
    CHECK(end.cq && (end.qp = make_qp(end.cq)));
    CHECK(end.mr = ibv_reg_mr(pd, end.memory, MEMORY, ALL_ACCESS));
    end.own = (struct card){{{0}}, end.qp->qp_num, end.mr->rkey, (uintptr_t)end.memory};
    CHECK_EQUAL(ibv_query_gid(context, 1, gid_index ^= 1, &end.own.gid), 0);
    return end;
}

static inline struct ibv_ah_attr path_to(union ibv_gid gid)
{
    return (struct ibv_ah_attr){
        .grh = {.dgid = gid, .hop_limit = 1}, .is_global = 1, .port_num = 1};
}

static inline int move(struct ibv_qp *qp, enum ibv_qp_state state, int mask)
{
    settings.qp_state = state;
    return ibv_modify_qp(qp, &settings, IBV_QP_STATE | mask);
}

static inline enum ibv_qp_state state_of(struct ibv_qp *qp)
{
    struct ibv_qp_attr attr;
    CHECK_EQUAL(ibv_query_qp(qp, &attr, IBV_QP_STATE, &(struct ibv_qp_init_attr){0}), 0);
    return attr.qp_state;
}

static inline void connect_to(struct end *end, struct card peer)
{
    bool is_ud = end->qp->qp_type == IBV_QPT_UD, is_rc = end->qp->qp_type == IBV_QPT_RC;
    end->peer = peer;
    settings.ah_attr = path_to(peer.gid);
    settings.dest_qp_num = peer.qp_number;
    CHECK_EQUAL(
        move(end->qp, IBV_QPS_INIT, INIT_MASK | (is_ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS)), 0);
    CHECK_EQUAL(move(end->qp, IBV_QPS_RTR, (is_ud ? 0 : PEER_MASK) | (is_rc ? RESPONDER_MASK : 0)),
                0);
    CHECK_EQUAL(move(end->qp, IBV_QPS_RTS, IBV_QP_SQ_PSN | (is_rc ? RETRY_MASK : 0)), 0);
}

static inline void fill(uint8_t *memory, size_t size, unsigned seed)
{
    for (size_t i = 0; i < size; i++)
        memory[i] = (uint8_t)(1 + (i + seed) % 251);
}

static inline bool is_zero(const uint8_t *memory, size_t size)
{
    return !memory[0] && !memcmp(memory, memory + 1, size - 1);
}

/* Two ends in this process. The first has bytes to send, and the second has zeroes. */
static struct end a, b;

static inline void pair_up_on(struct ibv_cq *cq_of_b)
{
    a = make_end(NULL);
    b = make_end(cq_of_b);
    fill(a.memory, MEMORY, 0);
    connect_to(&a, b.own);
    connect_to(&b, a.own);
}

static inline void pair_up(void)
{
    pair_up_on(NULL);
}

static inline struct ibv_sge range(const struct end *end, size_t offset, uint32_t length)
{
    return (struct ibv_sge){end->own.address + offset, length, end->mr->lkey};
}

/* A signalled request for the start of the peer's memory. */
static inline struct ibv_send_wr request(const struct end *end, enum ibv_wr_opcode opcode)
{
    struct ibv_send_wr wr = {.opcode = opcode, .send_flags = IBV_SEND_SIGNALED};
    wr.wr.rdma.remote_addr = end->peer.address;
    if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
        wr.wr.atomic.rkey = end->peer.rkey;
    else
        wr.wr.rdma.rkey = end->peer.rkey;
    return wr;
}

static inline int try_post(const struct end *end, struct ibv_send_wr wr, struct ibv_sge entry)
{
    struct ibv_send_wr *bad;
    wr.sg_list = &entry;
    wr.num_sge = 1;
    return ibv_post_send(end->qp, &wr, &bad);
}

static inline void post(const struct end *end, enum ibv_wr_opcode opcode, uint32_t length)
{
    CHECK_EQUAL(try_post(end, request(end, opcode), range(end, 0, length)), 0);
}

static inline void post_receive(const struct end *end, uint64_t id, struct ibv_sge entry)
{
    struct ibv_recv_wr *bad, wr = {id, NULL, &entry, 1};
    CHECK_EQUAL(end->qp->srq ? ibv_post_srq_recv(end->qp->srq, &wr, &bad)
                             : ibv_post_recv(end->qp, &wr, &bad),
                0);
}

static inline struct ibv_wc await(const struct end *end)
{
    struct ibv_wc wc;
    int count;
    for (unsigned spins = 0; (count = ibv_poll_cq(end->cq, 1, &wc)) == 0; spins++)
        if (spins > 20)
            usleep(100);
    CHECK_EQUAL(count, 1);
    return wc;
}

#define SUCCEEDS(end) CHECK_EQUAL(await(end).status, IBV_WC_SUCCESS)

static inline enum ibv_wc_status outcome(const struct end *end, struct ibv_send_wr wr,
                                         struct ibv_sge entry)
{
    CHECK_EQUAL(try_post(end, wr, entry), 0);
    return await(end).status;
}

static inline bool is_empty(const struct end *end)
{
    return ibv_poll_cq(end->cq, 1, &(struct ibv_wc){0}) == 0;
}

static inline bool is_readable(int fd, int milliseconds)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, milliseconds) == 1;
}

static inline void expect_event(enum ibv_event_type type, const void *object)
{
    struct ibv_async_event event;
    CHECK(is_readable(context->async_fd, PATIENCE_MS) && !ibv_get_async_event(context, &event));
    CHECK_EQUAL(event.event_type, type);
    CHECK_EQUAL(event.element.qp, object);
    ibv_ack_async_event(&event);
}

static struct test_case {
    const char *name;
    void (*run)(void);
} cases[64], *cases_end = cases;

/* The tests run each CASE as it is. A ROLE needs options or a partner. */
#define CASE(name)                                            \
    static void name(void);                                   \
    __attribute__((constructor)) static void add_##name(void) \
    {                                                         \
        *cases_end++ = (struct test_case){#name, name};       \
    }                                                         \
    static void name(void)
#define ROLE CASE

static inline int run_case(char **arguments)
{
    alarm(PATIENCE_MS / 1000);
    for (const struct test_case *each = cases; each < cases_end && arguments[1]; each++) {
        if (strcmp(each->name, arguments[1]) == 0) {
            argument = arguments[2];
            if (argument && strcmp(argument, "hasty") == 0)
                settings.timeout = 12;
            open_device();
            each->run();
            puts("done");
            return 0;
        }
    }
    return 2;
}
