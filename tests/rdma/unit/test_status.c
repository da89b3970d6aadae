/* Sonde's own numbers for completion statuses, against rdma-core's. */
#include "rdma/spec/status.h"

#include <infiniband/verbs.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define EXPECT_SAME(name)                                \
    assert_int_equal(RDMA_STATUS_##name, IBV_WC_##name); \
    assert_string_equal(rdma_status_name(IBV_WC_##name), "IBV_WC_" #name)

static void numbers_and_names_are_those_of_libibverbs(void **state)
{
    (void)state;
    EXPECT_SAME(LOC_LEN_ERR);
    EXPECT_SAME(LOC_QP_OP_ERR);
    EXPECT_SAME(LOC_PROT_ERR);
    EXPECT_SAME(WR_FLUSH_ERR);
    EXPECT_SAME(MW_BIND_ERR);
    EXPECT_SAME(BAD_RESP_ERR);
    EXPECT_SAME(LOC_ACCESS_ERR);
    EXPECT_SAME(REM_INV_REQ_ERR);
    EXPECT_SAME(REM_ACCESS_ERR);
    EXPECT_SAME(REM_OP_ERR);
    EXPECT_SAME(RETRY_EXC_ERR);
    EXPECT_SAME(RNR_RETRY_EXC_ERR);
    EXPECT_SAME(REM_ABORT_ERR);
    EXPECT_SAME(GENERAL_ERR);
    assert_string_equal(rdma_status_name(IBV_WC_TM_RNDV_INCOMPLETE), "IBV_WC_TM_RNDV_INCOMPLETE");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(numbers_and_names_are_those_of_libibverbs)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
