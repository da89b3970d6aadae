/* Many queue pairs, threads and processes, and peers that sleep or go away. */
#include "soft_cases.h"

#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* Gives the device the socket that it gets where net.core.rmem_max has its long-standing default.
 */
int setsockopt(int fd, int level, int name, const void *value, socklen_t size)
{
    static const int small = 212992;
    if (level == SOL_SOCKET && name == SO_RCVBUF && argument && strcmp(argument, "cramped") == 0)
        value = &small;
    return (int)syscall(SYS_setsockopt, fd, level, name, value, size);
}

CASE(a_thousand_queue_pairs_send_at_once)
{
    enum { COUNT = 1000, SIZE = 1040 };
    static struct end ends[COUNT];
    pair_up();
    for (int i = 0; i < COUNT; i++) {
        ends[i] = b;
        CHECK(ends[i].qp = make_qp(b.cq));
        ends[i].own.qp_number = ends[i].qp->qp_num;
    }
    for (int i = 0; i < COUNT; i++) {
        connect_to(&ends[i], ends[i ^ 1].own);
        post_receive(&ends[i], i, range(&b, (i ^ 1) * SIZE, SIZE));
    }
    for (int i = 0; i < COUNT; i++)
        CHECK_EQUAL(try_post(&ends[i], request(&a, IBV_WR_SEND), range(&a, i * SIZE, SIZE)), 0);
    for (int i = 0; i < 2 * COUNT; i++) {
        struct ibv_wc wc = await(&b);
        CHECK(!wc.status && (wc.opcode == IBV_WC_SEND || wc.qp_num == ends[wc.wr_id].qp->qp_num));
    }
    CHECK(!memcmp(a.memory, b.memory, COUNT * SIZE) && is_empty(&b));
    for (int i = 0; i < COUNT; i++)
        CHECK_EQUAL(ibv_destroy_qp(ends[i].qp), 0);
}

enum { THREADS = 4, TURNS = 500 };

/* Any thread may take any completion. */
static void *add_ones(void *results)
{
    for (int turn = 0; turn < TURNS; turn++) {
        struct ibv_send_wr wr = request(&a, IBV_WR_ATOMIC_FETCH_AND_ADD);
        wr.wr.atomic.compare_add = 1;
        struct ibv_sge entry = {(uintptr_t)results + 8 * turn, 8, a.mr->lkey};
        CHECK_EQUAL(outcome(&a, wr, entry), IBV_WC_SUCCESS);
    }
    return NULL;
}

CASE(threads_share_a_queue_pair)
{
    pair_up();
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, add_ones, a.memory + 8 * TURNS * i), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    static bool seen[THREADS * TURNS];
    for (int i = 0; i < THREADS * TURNS; i++) {
        uint64_t value = ((uint64_t *)a.memory)[i];
        CHECK(value < THREADS * TURNS && !seen[value]);
        seen[value] = true;
    }
    CHECK_EQUAL(*(uint64_t *)b.memory, THREADS * TURNS);
}

static void join_over(int socket, struct end *end)
{
    struct card peer;
    CHECK_EQUAL(write(socket, &end->own, sizeof(end->own)), sizeof(end->own));
    CHECK_EQUAL(read(socket, &peer, sizeof(peer)), sizeof(peer));
    connect_to(end, peer);
    CHECK(write(socket, "", 1) == 1 && read(socket, &(char){0}, 1) == 1);
}

/* The child runs `work` with `b` connected to `end`, through the context that it inherits. */
static pid_t fork_peer(struct end *end, void (*work)(void))
{
    int sockets[2];
    CHECK_EQUAL(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), 0);
    pid_t child = fork();
    close(sockets[!!child]);
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        b = make_end(NULL);
        join_over(sockets[1], &b);
        work();
        _exit(0);
    }
    join_over(sockets[0], end);
    CHECK(memcmp(&end->own.gid, &end->peer.gid, sizeof(end->own.gid)) != 0);
    close(sockets[0]);
    return child;
}

static void reap(pid_t child, int expected)
{
    int status;
    CHECK_EQUAL(waitpid(child, &status, WUNTRACED), child);
    CHECK_EQUAL(status, expected);
}

static void sleep_for_good(void)
{
    pause();
}

static void poll_and_then_sleep(void)
{
    post_receive(&b, 0, range(&b, 0, 8));
    while (is_empty(&b))
        continue;
    pause();
}

CASE(one_sided_requests_reach_a_sleeping_program)
{
    a = make_end(NULL);
    fork_peer(&a, poll_and_then_sleep);
    fill(a.memory, MEMORY / 2, 3);
    post(&a, IBV_WR_SEND, 8);
    SUCCEEDS(&a);
    post(&a, IBV_WR_RDMA_WRITE, MEMORY / 2);
    SUCCEEDS(&a);
    CHECK(!outcome(&a, request(&a, IBV_WR_RDMA_READ), range(&a, MEMORY / 2, MEMORY / 2)));
    CHECK(!memcmp(a.memory, a.memory + MEMORY / 2, MEMORY / 2));
}

/* Closed once the parent has its ACKs: a lost one can only be repeated by a living child. */
static int dismissal[2];

static void write_and_count(void)
{
    close(dismissal[1]);
    post_receive(&b, 0, range(&b, 0, 0));
    SUCCEEDS(&b);
    fill(b.memory, MEMORY, 5);
    struct ibv_send_wr wr = request(&b, IBV_WR_RDMA_WRITE);
    wr.wr.rdma.remote_addr += PAGE;
    CHECK_EQUAL(outcome(&b, wr, range(&b, 0, MEMORY - PAGE)), IBV_WC_SUCCESS);
    wr = request(&b, IBV_WR_ATOMIC_FETCH_AND_ADD);
    wr.wr.atomic.compare_add = 1;
    for (int i = 0; i < 20; i++)
        CHECK_EQUAL(outcome(&b, wr, range(&b, 0, 8)), IBV_WC_SUCCESS);
    CHECK_EQUAL(read(dismissal[0], &(char){0}, 1), 0);
}

CASE(sixteen_processes_write_to_one)
{
    enum { COUNT = 16 };
    struct end ends[COUNT];
    pid_t children[COUNT];
    CHECK_EQUAL(pipe(dismissal), 0);
    a = make_end(NULL);
    for (int i = 0; i < COUNT; i++) {
        ends[i] = a;
        CHECK(ends[i].qp = make_qp(a.cq));
        ends[i].own.qp_number = ends[i].qp->qp_num;
        children[i] = fork_peer(&ends[i], write_and_count);
    }
    for (int i = 0; i < COUNT; i++)
        post(&ends[i], IBV_WR_SEND, 0);
    for (int i = 0; i < COUNT; i++)
        SUCCEEDS(&a);
    close(dismissal[1]);
    for (int i = 0; i < COUNT; i++)
        reap(children[i], 0);
    uint8_t *expected = map(MEMORY);
    fill(expected, MEMORY, 5);
    CHECK(*(uint64_t *)a.memory == 20 * COUNT && !memcmp(a.memory + PAGE, expected, MEMORY - PAGE));
}

static void write_to_a_peer_that_stops(unsigned microseconds)
{
    a = make_end(NULL);
    pid_t child = fork_peer(&a, sleep_for_good);
    kill(child, SIGSTOP);
    reap(child, W_STOPCODE(SIGSTOP));
    post(&a, IBV_WR_RDMA_WRITE, 8);
    usleep(microseconds);
    CHECK(is_empty(&a) && !kill(child, SIGCONT));
    SUCCEEDS(&a);
}

CASE(a_stopped_peer_answers_when_it_goes_on)
{
    settings.timeout = 20;
    write_to_a_peer_that_stops(50000);
}

ROLE(a_peer_stops_for_over_a_second)
{
    write_to_a_peer_that_stops(1100000);
}

/* The lost peers are sent more than the device lets out at a time, which must block no other. */
CASE(a_stopped_or_killed_peer_exceeds_the_retries)
{
    settings.timeout = 10;
    struct end lost[] = {make_end(NULL), make_end(NULL)};
    for (int is_killed = 0; is_killed < 2; is_killed++) {
        pid_t child = fork_peer(&lost[is_killed], sleep_for_good);
        kill(child, is_killed ? SIGKILL : SIGSTOP);
        reap(child, is_killed ? SIGKILL : W_STOPCODE(SIGSTOP));
        post(&lost[is_killed], IBV_WR_RDMA_WRITE, MEMORY);
    }
    settings.timeout = 18;
    pair_up();
    post(&a, IBV_WR_RDMA_WRITE, MEMORY);
    SUCCEEDS(&a);
    CHECK_EQUAL(await(&lost[0]).status, IBV_WC_RETRY_EXC_ERR);
    CHECK_EQUAL(await(&lost[1]).status, IBV_WC_RETRY_EXC_ERR);
}

enum { FLOOD = 12 }; /* times MEMORY, which no socket of the device's holds */

static void take_flood(void)
{
    for (int i = 0; i < FLOOD; i++)
        post_receive(&b, 0, range(&b, 0, MEMORY));
    raise(SIGSTOP);
    for (int i = 0; i < FLOOD; i++)
        SUCCEEDS(&b);
}

static pid_t flood_a_stopped_peer(void)
{
    shape.qp_type = IBV_QPT_UC;
    settings.path_mtu = IBV_MTU_4096;
    a = make_end(NULL);
    pid_t child = fork_peer(&a, take_flood);
    reap(child, W_STOPCODE(SIGSTOP));
    for (int i = 0; i < FLOOD; i++)
        post(&a, IBV_WR_SEND, MEMORY);
    return child;
}

ROLE(uc_waits_for_a_slow_peer)
{
    pid_t child = flood_a_stopped_peer();
    usleep(200000);
    kill(child, SIGCONT);
    reap(child, 0);
}

CASE(uc_does_not_wait_for_good)
{
    flood_a_stopped_peer();
    for (int i = 0; i < FLOOD; i++)
        SUCCEEDS(&a);
}

enum { EXCHANGES = 500 };

static void take_message(const struct end *end)
{
    for (struct ibv_wc wc = {0}; wc.opcode != IBV_WC_RECV;)
        CHECK(ibv_poll_cq(end->cq, 1, &wc) >= 0 && !wc.status);
}

static void reply_to_all_but_the_last(void)
{
    post_receive(&b, 0, range(&b, 8, 8));
    for (int i = 0; take_message(&b), i < EXCHANGES; i++) {
        post_receive(&b, 0, range(&b, 8, 8));
        post(&b, IBV_WR_SEND, 8);
    }
}

/* A quick dialogue makes the device hold its ACKs back. */
CASE(a_peer_that_leaves_at_once_has_acknowledged)
{
    a = make_end(NULL);
    pid_t child = fork_peer(&a, reply_to_all_but_the_last);
    for (int i = 0; i < EXCHANGES; i++) {
        post_receive(&a, 0, range(&a, 8, 8));
        post(&a, IBV_WR_SEND, 8);
        take_message(&a);
    }
    struct ibv_send_wr wr = request(&a, IBV_WR_SEND);
    wr.wr_id = 1;
    CHECK_EQUAL(try_post(&a, wr, range(&a, 0, 8)), 0);
    for (struct ibv_wc wc = {0}; !wc.wr_id;)
        CHECK_EQUAL((wc = await(&a)).status, IBV_WC_SUCCESS);
    reap(child, 0);
}

CASE(a_fork_leaves_connections_with_the_parent)
{
    pair_up();
    pid_t child = fork();
    if (!child) {
        post(&a, IBV_WR_RDMA_WRITE, 8);
        CHECK_EQUAL(await(&a).status, IBV_WC_WR_FLUSH_ERR);
        CHECK(!ibv_destroy_qp(a.qp) && !ibv_destroy_qp(b.qp) && !ibv_close_device(context));
        open_device();
        pair_up();
        post(&a, IBV_WR_RDMA_WRITE, 8);
        exit(await(&a).status);
    }
    reap(child, 0);
    CHECK(is_zero(b.memory, 8) && system("true") == 0);
    post(&a, IBV_WR_RDMA_WRITE, 8);
    CHECK(!await(&a).status && !memcmp(a.memory, b.memory, 8));
}

CASE(an_idle_device_never_wakes)
{
    pair_up();
    post(&a, IBV_WR_RDMA_WRITE, MEMORY);
    SUCCEEDS(&a);
    /* The one switch is this thread's own sleep. Timers that were set may first run out. */
    for (bool is_idle = false; !is_idle;) {
        struct rusage before, after;
        struct timespec start, end;
        getrusage(RUSAGE_SELF, &before);
        clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &start);
        usleep(500000);
        clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &end);
        getrusage(RUSAGE_SELF, &after);
        is_idle = after.ru_nvcsw - before.ru_nvcsw == 1 && end.tv_sec == start.tv_sec &&
                  end.tv_nsec - start.tv_nsec < 2000000;
    }
}

/*
 * Connects to queue pair 7 at the address in the argument, and offers its second page. When its
 * input ends, it prints the first three pages.
 */
ROLE(serve)
{
    struct card peer = {.gid.raw = {[10] = 0xff, [11] = 0xff}, .qp_number = 7};
    CHECK_EQUAL(inet_pton(AF_INET, argument, peer.gid.raw + 12), 1);
    b = make_end(NULL);
    connect_to(&b, peer);
    char own[INET_ADDRSTRLEN];
    printf("%s %u %lu %u\n", inet_ntop(AF_INET, b.own.gid.raw + 12, own, sizeof(own)), b.qp->qp_num,
           b.own.address + PAGE, ibv_reg_mr(pd, b.memory + PAGE, PAGE, ALL_ACCESS)->rkey);
    fflush(stdout);
    getchar();
    CHECK_EQUAL(ibv_destroy_qp(b.qp), 0);
    for (int i = 0; i < 3 * PAGE; i++)
        printf("%02x", b.memory[i]);
    putchar('\n');
}

int main(int count, char **arguments)
{
    (void)count;
    return run_case(arguments);
}
