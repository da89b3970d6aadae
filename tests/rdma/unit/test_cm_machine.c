/* Two connection managers and their programs, on a network that loses, repeats and reorders. */
#include "base/cleanup.h"
#include "os/clock.h"
#include "rdma/softdev/cm/protocol/machine.h"

#include <errno.h>
#include <setjmp.h>

#include <cmocka.h>

enum { CLIENT, SERVER, CALLS = 12, EVENT_KINDS = RDMA_CM_EVENT_TIMEWAIT_EXIT + 1 };
enum answer { ACCEPT, REJECT, NO_LISTENER, ANSWER_KINDS };

struct end {
    struct cm_link *link;
    uint8_t call;
    unsigned events[EVENT_KINDS];
    int status; /* the last that was not 0 */
    bool is_released;
    uint64_t acts_at;
};

struct call {
    struct end ends[2];
    enum answer answer;
    bool is_datagram;
    int hangs_up; /* CLIENT, SERVER, or 2 for both */
};

struct packet {
    uint64_t arrives_at;
    int to;
    uint8_t mad[CM_MAD_SIZE];
};

static struct world {
    unsigned seed, loss_percent, quit_percent, busy_percent;
    uint64_t now, slowest_program, listens_at;
    struct cm_machine machines[2];
    struct call calls[CALLS];
    VECTOR(struct packet) network;
    unsigned sent[CM_SIDR_REP + 1];
} world;

static uint64_t below(uint64_t limit)
{
    return ((uint64_t)rand_r(&world.seed) << 31 | (uint64_t)rand_r(&world.seed)) % limit;
}

static bool chance(unsigned percent)
{
    return below(100) < percent;
}

static void send_mad(void *context, struct in_addr to, const uint8_t mad[CM_MAD_SIZE])
{
    (void)context;
    world.sent[mad[17]]++;
    for (int copies = chance(20) ? 2 : 1; copies--;) {
        struct packet packet = {
            world.now + below(chance(10) ? 2 * NS_PER_S : NS_PER_MS), (int)to.s_addr - 1, {0}};
        memcpy(packet.mad, mad, CM_MAD_SIZE);
        if (!chance(world.loss_percent))
            vector_push(&world.network, packet);
    }
}

static struct cm_message offer(enum cm_kind kind, uint8_t call, int side)
{
    struct cm_message message = {
        .kind = kind, .qp_number = 100 * (side + 1) + call, .mtu = IBV_MTU_1024, .ack_timeout = 17};
    memset(message.data, call, sizeof(message.data));
    return message;
}

static void wake(struct end *end)
{
    end->acts_at = world.now + below(world.slowest_program);
}

static enum cm_admission admit(void *context, struct cm_link *link)
{
    (void)context;
    uint8_t number = link->request.data[cm_data_size(link->request.kind) - 1];
    struct end *end = &world.calls[number].ends[SERVER];
    if (world.calls[number].answer == NO_LISTENER || world.now < world.listens_at)
        return CM_NO_LISTENER;
    if (chance(world.busy_percent))
        return CM_BACKLOG_FULL;
    assert_int_equal(end->events[RDMA_CM_EVENT_CONNECT_REQUEST]++, 0);
    end->link = link;
    link->owner = end;
    wake(end);
    return CM_ADMITTED;
}

static unsigned endings(const struct end *end)
{
    return end->events[RDMA_CM_EVENT_REJECTED] + end->events[RDMA_CM_EVENT_UNREACHABLE] +
           end->events[RDMA_CM_EVENT_DISCONNECTED];
}

static void report(void *owner, enum rdma_cm_event_type event, int status,
                   const struct cm_message *message)
{
    struct end *end = owner;
    assert_false(end->is_released);
    assert_int_equal(end->events[event], 0);
    if (event == RDMA_CM_EVENT_TIMEWAIT_EXIT)
        assert_true(end->events[RDMA_CM_EVENT_DISCONNECTED]);
    else
        assert_int_equal(endings(end), 0);
    if (event == RDMA_CM_EVENT_DISCONNECTED)
        assert_true(end->events[RDMA_CM_EVENT_ESTABLISHED] ||
                    end->events[RDMA_CM_EVENT_CONNECT_RESPONSE]);
    if (message && !status) {
        assert_int_equal(message->qp_number, 200 + end->call);
        assert_int_equal(message->data[cm_data_size(message->kind) - 1], end->call);
    }
    end->events[event]++;
    end->status = status ?: end->status;
    wake(end);
}

static struct in_addr route(void *owner, struct cm_message *request)
{
    (void)owner, (void)request;
    return world.machines[SERVER].address;
}

static void release(struct cm_machine *machine, struct end *end)
{
    end->is_released = true;
    cm_release(machine, TAKE(end->link));
}

static void act(struct call *call, int side)
{
    struct cm_machine *machine = &world.machines[side];
    struct end *end = &call->ends[side];
    end->acts_at = CM_NEVER;
    if (end->is_released)
        return;
    if (!end->link) {
        struct cm_message request =
            offer(call->is_datagram ? CM_SIDR_REQ : CM_REQ, end->call, side);
        end->link = cm_connect(machine, &request, end);
    } else if (chance(world.quit_percent)) {
        release(machine, end);
    } else if (end->link->state == CM_REQ_RECEIVED) {
        struct cm_message reply = offer(CM_REP, end->call, side);
        assert_true(call->answer == ACCEPT
                        ? cm_accept(machine, end->link, &reply)
                        : cm_reject(machine, end->link, CM_REJ_BY_PROGRAM, (struct bytes){0}));
    } else if (end->link->state == CM_REP_RECEIVED) {
        assert_true(cm_establish(machine, end->link));
        wake(end);
    } else if (end->link->state == CM_DREQ_RECEIVED || call->hangs_up != !side) {
        cm_disconnect(machine, end->link);
    }
    if (chance(world.quit_percent))
        wake(end);
}

/* Does all that is due, and returns when the next thing is. */
static uint64_t step(void)
{
    uint64_t next = CM_NEVER;
    for (int side = CLIENT; side <= SERVER; side++) {
        world.machines[side].now = world.now;
        cm_tick(&world.machines[side]);
    }
    for (size_t i = 0; i < world.network.count; i++) {
        struct packet packet = world.network.items[i];
        if (packet.arrives_at > world.now)
            continue;
        world.network.items[i] = world.network.items[--world.network.count];
        cm_receive(&world.machines[packet.to], world.machines[!packet.to].address,
                   (struct bytes){packet.mad, CM_MAD_SIZE});
    }
    for (struct call *call = world.calls; call < world.calls + CALLS; call++) {
        for (int side = CLIENT; side <= SERVER; side++) {
            if (call->ends[side].acts_at <= world.now)
                act(call, side);
            next = MIN(next, call->ends[side].acts_at);
        }
    }
    vector_each(packet, &world.network)
        next = MIN(next, packet->arrives_at);
    return MIN(next, MIN(world.machines[CLIENT].wake_at, world.machines[SERVER].wake_at));
}

static void run_until(uint64_t limit)
{
    for (uint64_t next; (next = step()) < limit;)
        world.now = MAX(world.now, next);
}

static void begin(struct world settings)
{
    world = settings;
    world.slowest_program = world.slowest_program ?: NS_PER_S / 2;
    for (int side = CLIENT; side <= SERVER; side++)
        world.machines[side] = (struct cm_machine){.host = {send_mad, admit, report, route, NULL},
                                                   .listener_patience = world.listens_at * 2,
                                                   .address = {side + 1},
                                                   .mtu = IBV_MTU_4096,
                                                   .last_id = UINT32_MAX - below(2 * CALLS),
                                                   .wake_at = CM_NEVER};
    for (int i = 0; i < CALLS; i++)
        world.calls[i] = (struct call){
            .ends = {{.call = i, .acts_at = below(NS_PER_MS)}, {.call = i, .acts_at = CM_NEVER}},
            .answer = i % 2 ? below(ANSWER_KINDS) : ACCEPT,
            .is_datagram = chance(25),
            .hangs_up = (int)below(3)};
}

/* Every link must have come to its end by itself, and none may be left behind. */
static void end_world(void)
{
    for (int side = CLIENT; side <= SERVER; side++) {
        for (struct call *call = world.calls; call < world.calls + CALLS; call++) {
            if (!call->ends[side].link)
                continue;
            assert_int_equal(call->ends[side].link->state, CM_CLOSED);
            release(&world.machines[side], &call->ends[side]);
        }
        assert_int_equal(world.machines[side].links.all.count, 0);
        cm_machine_cleanup(&world.machines[side]);
    }
    vector_free(&world.network);
}

static void expect_outcome(const struct call *call)
{
    const struct end *client = &call->ends[CLIENT], *server = &call->ends[SERVER];
    static const int statuses[2][ANSWER_KINDS] = {{0, 28, 8}, {0, 2, 1}};
    assert_int_equal(client->status, statuses[call->is_datagram][call->answer]);
    assert_int_equal(server->status, 0);
    assert_int_equal(server->events[RDMA_CM_EVENT_CONNECT_REQUEST], call->answer != NO_LISTENER);
    if (call->answer != ACCEPT)
        assert_true(
            client->events[call->is_datagram ? RDMA_CM_EVENT_UNREACHABLE : RDMA_CM_EVENT_REJECTED]);
    else if (call->is_datagram)
        assert_true(client->events[RDMA_CM_EVENT_ESTABLISHED]);
    else
        assert_true(client->events[RDMA_CM_EVENT_TIMEWAIT_EXIT] &&
                    server->events[RDMA_CM_EVENT_TIMEWAIT_EXIT]);
}

static void test_loss_changes_no_outcome(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < 200; seed++) {
        begin((struct world){.seed = seed, .loss_percent = seed % 40, .busy_percent = seed % 20});
        run_until(CM_NEVER);
        for (int i = 0; i < CALLS; i++)
            expect_outcome(&world.calls[i]);
        end_world();
    }
}

static void test_a_late_listener_is_waited_for(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < 50; seed++) {
        begin((struct world){.seed = seed, .loss_percent = seed % 20, .listens_at = NS_PER_S / 2});
        run_until(CM_NEVER);
        for (int i = 0; i < CALLS; i++)
            expect_outcome(&world.calls[i]);
        end_world();
    }
}

static void test_programs_may_quit_at_any_step(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < 200; seed++) {
        begin((struct world){.seed = seed, .loss_percent = seed % 40, .quit_percent = 25});
        run_until(CM_NEVER);
        end_world();
    }
}

static void test_a_dead_network_times_out(void **state)
{
    (void)state;
    begin((struct world){.loss_percent = 100});
    run_until(CM_NEVER);
    assert_in_range(world.now / NS_PER_S, 68, 71);
    for (int i = 0; i < CALLS; i++) {
        assert_true(world.calls[i].ends[CLIENT].events[RDMA_CM_EVENT_UNREACHABLE]);
        assert_int_equal(world.calls[i].ends[CLIENT].status, -ETIMEDOUT);
    }
    end_world();
}

static void test_a_slow_program_is_waited_for(void **state)
{
    (void)state;
    begin((struct world){.slowest_program = 300 * NS_PER_S});
    for (int i = 0; i < CALLS; i++) {
        world.calls[i].is_datagram = false;
        world.calls[i].hangs_up = 2;
    }
    run_until(CM_NEVER);
    assert_true(world.sent[CM_MRA] > 0);
    for (int i = 0; i < CALLS; i++)
        for (int side = CLIENT; side <= SERVER; side++)
            assert_false(world.calls[i].ends[side].events[RDMA_CM_EVENT_UNREACHABLE]);
    end_world();
}

static void test_a_lost_peer_ends_every_link_soon(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < 100; seed++) {
        begin((struct world){.seed = seed, .loss_percent = 10});
        run_until(NS_PER_MS + below(2 * NS_PER_S));
        world.loss_percent = 100;
        world.network.count = 0;
        uint64_t lost_at = world.now;
        for (int side = CLIENT; side <= SERVER; side++)
            cm_lose_peer(&world.machines[side], world.machines[!side].address);
        run_until(lost_at + 3 * NS_PER_S);
        end_world();
    }
}

/* Whatever decodes, encodes to a MAD that means the same. */
static void test_messages_survive_a_round_trip(void **state)
{
    (void)state;
    world.seed = 1;
    for (int round = 0; round < 900; round++) {
        uint8_t mad[CM_MAD_SIZE], again[CM_MAD_SIZE];
        struct cm_message first, second;
        for (size_t i = 0; i < sizeof(mad); i++)
            mad[i] = below(256);
        memcpy(mad, (uint8_t[]){1, 7, 2, 3}, 4);
        memcpy(mad + 16, (uint8_t[]){0, CM_REQ + round % 9}, 2);
        assert_true(cm_decode((struct bytes){mad, sizeof(mad)}, &first));
        assert_false(cm_decode((struct bytes){mad, below(sizeof(mad))}, &second));
        cm_encode(&first, again);
        assert_true(cm_decode((struct bytes){again, sizeof(again)}, &second));
        assert_memory_equal(&first, &second, sizeof(first));
        mad[(int[]){0, 1, 2, 3, 16}[below(5)]] ^= 1 + below(255);
        assert_false(cm_decode((struct bytes){mad, sizeof(mad)}, &second));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_loss_changes_no_outcome),
        cmocka_unit_test(test_a_late_listener_is_waited_for),
        cmocka_unit_test(test_programs_may_quit_at_any_step),
        cmocka_unit_test(test_a_dead_network_times_out),
        cmocka_unit_test(test_a_slow_program_is_waited_for),
        cmocka_unit_test(test_a_lost_peer_ends_every_link_soon),
        cmocka_unit_test(test_messages_survive_a_round_trip),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
