/* Random runs of records, against qsort. */
#include "perfdata/records/order.h"

#include <setjmp.h>
#include <stdlib.h>

#include <cmocka.h>

static int by_time_and_arrival(const void *first, const void *second)
{
    const struct queued_record *a = first, *b = second;
    return COMPARE(a->time, b->time) ?: COMPARE(a->event_index, b->event_index);
}

static void equal_times_keep_their_order(void **state)
{
    (void)state;
    srandom(1);
    for (int round = 0; round < 500; round++) {
        struct record_queue queue = {0};
        queued_records expected = {0};
        struct block *block = block_from_vector(&(byte_vector){0});
        long run_length = 1 + random() % 100, step = 1 + random() % 20;
        uint64_t time = 0;
        for (uint32_t i = 0, count = (uint32_t)random() % 300; i < count; i++) {
            time = (uint64_t)(random() % run_length ? (long)time + random() % step : random() % 50);
            record_queue_push(&queue, vector_push(&expected, {time, NULL, block, 8, i}));
        }
        block_release(block);
        vector_sort(&expected, by_time_and_arrival);
        assert_int_equal(record_queue_take(&queue, UINT64_MAX), expected.count);
        for (size_t i = 0; i < expected.count; i++)
            assert_int_equal(queue.records.items[i].event_index, expected.items[i].event_index);
        record_queue_cleanup(&queue);
        vector_free(&expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(equal_times_keep_their_order)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
