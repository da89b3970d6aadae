/* Falling back when the kernel refuses an event. This program's syscall() plays the kernel. */
#include "record/events/event_spec.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>

#include <cmocka.h>

static struct {
    unsigned most_precise;
    bool hides_kernel;
} kernel;

long syscall(long number, ...) /* NOLINT(readability-inconsistent-declaration-parameter-name) */
{
    va_list list;
    va_start(list, number);
    const struct perf_event_attr *attr = va_arg(list, struct perf_event_attr *);
    va_end(list);
    bool sees_kernel = !attr->exclude_kernel || !attr->exclude_callchain_kernel;
    errno = kernel.hides_kernel && sees_kernel       ? EACCES
            : attr->precise_ip > kernel.most_precise ? EOPNOTSUPP
                                                     : 0;
    return errno ? -1 : open("/dev/null", O_RDONLY | O_CLOEXEC);
}

static void expect_settled(const char *given, const char *name, unsigned precise, unsigned lost)
{
    OWNED(event_specs) event_specs specs = {0};
    struct perf_event_attr attr = {.sample_period = 1, .sample_type = PERF_SAMPLE_CALLCHAIN};
    int failure;
    assert_true(succeeded(event_specs_parse(&specs, given)));
    assert_int_equal(succeeded(event_spec_settle(specs.items, &attr, 0, -1, &failure)),
                     name != NULL);
    vector_each(spec, &specs) {
        assert_string_equal(spec->name, name ?: given);
        assert_int_equal(attr.precise_ip, precise);
        assert_int_equal(spec->lost_precise, lost);
    }
}

static void precision_is_lowered_and_named(void **state)
{
    (void)state;
    kernel.most_precise = 1;
    expect_settled("cycles:p", "cycles:p", 1, 0);
    expect_settled("cycles:uppp", "cycles:up", 1, 2);
    expect_settled("cycles:P", "cycles:p", 1, 0);
    kernel.most_precise = 0;
    expect_settled("cycles:pp", "cycles", 0, 2);
}

static void the_kernel_is_left_out_unless_asked_for(void **state)
{
    (void)state;
    kernel.most_precise = 2;
    kernel.hides_kernel = true;
    expect_settled("cycles", "cycles:u", 0, 0);
    expect_settled("cycles:I", "cycles:Iu", 0, 0);
    expect_settled("cycles:ppp", "cycles:upp", 2, 1);
    expect_settled("cycles:k", NULL, 0, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(precision_is_lowered_and_named),
        cmocka_unit_test(the_kernel_is_left_out_unless_asked_for),
    };
    setenv("SYSFS_PATH", "/nonexistent", 1); /* a hybrid CPU would give other names */
    return cmocka_run_group_tests(tests, NULL, NULL);
}
