/* Loading a library on first use, with the C library's own libm as the example. */
#include "os/library.h"

#include <gnu/lib-names.h>
#include <math.h>
#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

double function_of_no_library(double);

#define PRESENT(X) X(floor) X(ceil)
#define ONE_ABSENT(X) X(floor) X(function_of_no_library)
DEFINE_LIBRARY(whole, LIBM_SO, "glibc", PRESENT);
DEFINE_LIBRARY(partial, LIBM_SO, "glibc", ONE_ABSENT);
DEFINE_LIBRARY(absent, "libsonde-absent.so.1", "absent", PRESENT);

static void expect_refusal(struct library *library, const char *words)
{
    for (int attempt = 0; attempt < 2; attempt++) {
        struct error *error = library_load(library);
        assert_non_null(error);
        assert_non_null(strstr(error->message, words));
        error_free(error);
    }
}

static void each_name_gets_its_function(void **state)
{
    (void)state;
    assert_null(library_load(&whole_library));
    assert_int_equal((int)whole.floor(2.5), 2);
    assert_int_equal((int)whole.ceil(2.5), 3);
}

static void what_is_missing_is_named(void **state)
{
    (void)state;
    expect_refusal(&partial_library, "has no function function_of_no_library");
    expect_refusal(&absent_library, "libsonde-absent.so.1 cannot be loaded; to fix: ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_name_gets_its_function),
        cmocka_unit_test(what_is_missing_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
