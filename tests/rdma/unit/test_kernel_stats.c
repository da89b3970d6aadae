#include "rdma/kernel/kernel_stats.h"

#include <infiniband/verbs.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { QP = 0x1000, SRQ = 0x2000, REG_MR = 0x20 };

static struct verbs_summary summary;
static struct kernel_stats *stats;
static unsigned announced;

static void name_stack(void *context, int32_t stack, bool wants_lines, verbs_stack *frames)
{
    (void)context, (void)wants_lines;
    vector_push(frames,
                (struct verbs_frame){xformat("caller%d", stack), .object = xstrdup("user")});
}

static void announce(void *context, const struct verbs_finding *finding)
{
    (void)context, (void)finding;
    announced++;
}

static int set_up(void **state)
{
    (void)state;
    announced = 0;
    summary = (struct verbs_summary){0};
    stats = kernel_stats_new((struct kernel_stats_hooks){NULL, name_stack, announce}, 0, &summary);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    kernel_stats_free(stats);
    verbs_summary_cleanup(&summary);
    return 0;
}

#define ADD(...) kernel_stats_add(stats, &(struct kernel_event){.qp_number = 7, __VA_ARGS__})
#define SEND(...) ADD(.qp = QP, .sge_count = 2, .sges = {{0, 60, 0}, {0, 40, 0}}, __VA_ARGS__)
#define COMPLETE(...) ADD(.kind = KERNEL_COMPLETION, .qp = QP, __VA_ARGS__)

static struct verbs_traffic row(const char *opcode)
{
    if (!summary.traffic.count)
        kernel_stats_finish(stats);
    vector_each(traffic, &summary.traffic)
        if (text_equal(traffic->opcode, opcode))
            return *traffic;
    return (struct verbs_traffic){0};
}

static void a_success_belongs_to_the_signalled_request_of_its_id(void **state)
{
    (void)state;
    SEND(.time = 1, .wr_id = 5, .opcode = REG_MR);
    SEND(.time = 1000, .wr_id = 5, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED);
    COMPLETE(.time = 1006, .wr_id = 5);
    assert_int_equal(row("REG_MR").operations, 1);
    assert_int_equal(row("REG_MR").timed, 0);
    assert_int_equal(row("SEND").bytes, 100);
    assert_in_range(row("SEND").median_ns, 6, 7);
    assert_string_equal(row("SEND").owner, "user on ");
}

static void requests_may_complete_in_another_order_than_the_probe_saw(void **state)
{
    (void)state;
    for (uint64_t id = 1; id < 1000; id += 2) {
        SEND(.time = 1, .wr_id = id, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED);
        SEND(.time = 1, .wr_id = id + 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED);
        COMPLETE(.time = 2, .wr_id = id + 1);
        COMPLETE(.time = 2, .wr_id = id);
    }
    assert_int_equal(row("SEND").operations, 1000);
    assert_int_equal(row("SEND").timed, 1000);
}

static void shared_and_unseen_receives_count_for_their_queue_pair(void **state)
{
    (void)state;
    kernel_stats_add(stats, &(struct kernel_event){
                                .kind = KERNEL_SHARED_RECEIVE, .srq = SRQ, .time = 1, .wr_id = 2});
    COMPLETE(.time = 3, .wr_id = 1, .srq = SRQ, .opcode = IBV_WC_RECV, .byte_length = 10);
    COMPLETE(.time = 4, .wr_id = 2, .srq = SRQ, .opcode = IBV_WC_RECV, .byte_length = 20);
    assert_int_equal(row("RECV").operations, 2);
    assert_int_equal(row("RECV").bytes, 30);
    assert_int_equal(row("RECV").timed, 1);
    assert_int_equal(row("RECV").number, 7);
}

static void flushes_fold_under_the_error_before_them(void **state)
{
    (void)state;
    COMPLETE(.time = 1, .wr_id = 9, .status = IBV_WC_WR_FLUSH_ERR);
    assert_int_equal(summary.findings.count, 0);
    SEND(.time = 2, .wr_id = 1, .opcode = IBV_WR_RDMA_WRITE, .stack = 3);
    SEND(.time = 2, .wr_id = 2, .opcode = IBV_WR_SEND, .stack = 4);
    COMPLETE(.time = 3, .wr_id = 1, .status = IBV_WC_REM_ACCESS_ERR, .opcode = IBV_WC_RECV);
    COMPLETE(.time = 3, .wr_id = 2, .status = IBV_WC_WR_FLUSH_ERR);
    assert_int_equal(announced, 1);
    assert_string_equal(summary.findings.items[0]->stack.items[0].function, "caller3");
    assert_int_equal(summary.findings.items[0]->flushes, 1);
    assert_int_equal(row("RDMA_WRITE").errors, 1);
    assert_int_equal(row("RDMA_WRITE").bytes, 0);
}

static void a_refused_request_and_its_followers_are_no_operations(void **state)
{
    (void)state;
    for (uint64_t request = 1; request <= 3; request++)
        SEND(.time = 1, .request = request, .opcode = IBV_WR_SEND);
    ADD(.kind = KERNEL_SEND + KERNEL_REFUSED, .qp = QP, .request = 2, .status = (uint32_t)-ENOMEM);
    assert_int_equal(row("SEND").operations, 1);
    assert_non_null(strstr(summary.findings.items[0]->message, strerror(ENOMEM)));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_success_belongs_to_the_signalled_request_of_its_id),
        TEST(requests_may_complete_in_another_order_than_the_probe_saw),
        TEST(shared_and_unseen_receives_count_for_their_queue_pair),
        TEST(flushes_fold_under_the_error_before_them),
        TEST(a_refused_request_and_its_followers_are_no_operations),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
