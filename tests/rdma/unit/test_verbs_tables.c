/* The checker's lock-free tables, against plain arrays. */
#include "rdma/preload/state/address_index.c" /* NOLINT(bugprone-suspicious-include) */
#include "rdma/preload/state/table.c"         /* NOLINT(bugprone-suspicious-include) */

#include <setjmp.h>

#include <cmocka.h>

enum { KEYS = 500, STEPS = 20000 };

static void a_table_agrees_with_an_array(void **state)
{
    (void)state;
    static struct lock_free_table table;
    uint64_t keys[KEYS], values[KEYS] = {0};
    srandom(1);
    for (size_t i = 0; i < KEYS; i++)
        keys[i] = (uint64_t)random() << 16 | (i + 1);
    for (uint64_t step = 1; step <= STEPS; step++) {
        size_t i = (size_t)random() % KEYS;
        table_remove(&table, keys[i], step);
        assert_int_equal(table_get(&table, keys[i]), values[i]);
        if (values[i] && random() % 4) {
            table_remove(&table, keys[i], values[i]);
            values[i] = 0;
        } else {
            table_put(&table, keys[i], values[i] = step);
        }
    }
}

static void count_span(struct address_span *span, void *count)
{
    (void)span;
    ++*(size_t *)count;
}

static void the_index_finds_every_overlap_once(void **state)
{
    (void)state;
    static struct address_span spans[KEYS];
    srandom(2);
    for (int step = 0; step < STEPS / 10; step++) {
        struct address_span *span = &spans[random() % KEYS];
        span_remove(span);
        span_add(span, (uint64_t)random() % (1 << 24), (uint64_t)random() % (2U << random() % 24));
        uint64_t start = (uint64_t)random() % (1 << 25),
                 end = start + 1 + (uint64_t)random() % (1 << 18);
        size_t found = 0, overlapping = 0;
        spans_visit(start, end, count_span, &found);
        for (size_t i = 0; i < KEYS; i++)
            overlapping += spans[i].start < end && spans[i].end > start;
        assert_int_equal(found, overlapping);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_table_agrees_with_an_array),
                                       cmocka_unit_test(the_index_finds_every_overlap_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
