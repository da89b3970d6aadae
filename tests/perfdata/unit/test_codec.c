/* How the model's stacks and events are packed into perf.data. */
#include "perfdata/records/chain.h"
#include "perfdata/records/event.h"

#include <setjmp.h>

#include <cmocka.h>

static struct cursor words_of(const byte_vector *encoded)
{
    return cursor_over((struct bytes){encoded->items + 8, encoded->count - 8}, false);
}

static void random_stack(struct stack *stack)
{
    stack_clear(stack);
    for (long left = random() % 3; left; left--)
        vector_push(&stack->frames, {.address = 0xffffffff81000000 + (uint64_t)random() % 4096,
                                     .kind = FRAME_KERNEL,
                                     .is_caller = stack->frames.count > 0});
    frames_add(&stack->frames, 1 + (uint64_t)random(), false);
    for (long left = random() % 6; left; left--)
        frames_add(&stack->frames, 1 + (uint64_t)random(), random() % 4);
    stack->end = (enum stack_end)(random() % STACK_END_KINDS);
}

static void a_stack_survives_its_encoding(void **state)
{
    (void)state;
    OWNED(stack) struct stack stack = {0};
    srandom(1);
    for (int round = 0; round < 5000; round++) {
        random_stack(&stack);
        OWNED(vector) byte_vector encoded = {0};
        OWNED(vector) frame_vector frames = {0};
        assert_true(chain_encode(&encoded, &stack, 100));
        assert_int_equal(chain_decode(words_of(&encoded), &frames), stack.end);
        assert_int_equal(frames.count, stack.frames.count);
        for (size_t i = 0; i < MIN(frames.count, stack.frames.count); i++) {
            assert_int_equal(frames.items[i].address, stack.frames.items[i].address);
            assert_int_equal(frames.items[i].kind, stack.frames.items[i].kind);
            assert_int_equal(frames.items[i].is_caller, stack.frames.items[i].is_caller);
        }
    }
}

static void stored_causes_keep_their_numbers(void **state)
{
    (void)state;
    static const struct {
        size_t markers;
        enum stack_end end;
    } cases[] = {{0, STACK_WHOLE},         {1, STACK_DUMP_TOO_SMALL}, {2, STACK_UNWIND_FAILED},
                 {3, STACK_TOO_DEEP},      {6, STACK_NO_CFI},         {26, STACK_KERNELS_CODE},
                 {60, STACK_UNWIND_FAILED}};
    uint64_t words[62];
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        words[i] = i == 1 ? 0x1000 : (uint64_t)PERF_CONTEXT_USER;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        OWNED(vector) frame_vector frames = {0};
        struct bytes chain = {(const uint8_t *)words, 8 * (2 + cases[i].markers)};
        assert_int_equal(chain_decode(cursor_over(chain, false), &frames), cases[i].end);
    }
}

static void a_stack_that_does_not_fit_is_marked_too_deep(void **state)
{
    (void)state;
    OWNED(stack) struct stack stack = {0};
    OWNED(vector) byte_vector encoded = {0};
    OWNED(vector) frame_vector frames = {0};
    for (uint64_t i = 0; i < 50; i++)
        frames_add(&stack.frames, 0x1000 + i, i > 0);
    assert_false(chain_encode(&encoded, &stack, 20));
    assert_int_equal(encoded.count, 8 * 21);
    assert_int_equal(chain_decode(words_of(&encoded), &frames), STACK_TOO_DEEP);
    assert_int_equal(frames.items[0].address, 0x1000);
}

static void only_a_wait_event_makes_bpf_output_a_time(void **state)
{
    (void)state;
    char waits[] = "preempted-time", other[] = "bpf-output";
    struct event event = {.attr = wait_event_attr(false), .name = waits};
    event_decode(&event);
    assert_int_equal(event.role, EVENT_WAIT);
    assert_int_equal(event.state, STATE_PREEMPTED);
    assert_int_equal(event.unit, UNIT_NANOSECONDS);
    event.name = other;
    event_decode(&event);
    assert_int_equal(event.role, EVENT_COUNT);
    assert_int_equal(event.state, STATE_RUNNING);
    assert_int_equal(event.unit, UNIT_EVENTS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stack_survives_its_encoding),
        cmocka_unit_test(stored_causes_keep_their_numbers),
        cmocka_unit_test(a_stack_that_does_not_fit_is_marked_too_deep),
        cmocka_unit_test(only_a_wait_event_makes_bpf_output_a_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
