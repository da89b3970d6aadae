/* Columns line up on a terminal, whatever their cells hold. */
#include "base/format/columns.h"

#include <locale.h>
#include <setjmp.h>

#include <cmocka.h>

static void cells_are_padded_to_their_width_on_a_terminal(void **state)
{
    (void)state;
    static const char *const rows[][3] = {
        {"main", "7", "x"}, {"计算器", "1234", NULL}, {"é", "", "y"}};
    struct column columns[] = {{0}, {.gap = 2, .alignment = ALIGN_RIGHT}, {.gap = 1}};
    for (size_t row = 0; row < ARRAY_SIZE(rows); row++)
        for (size_t i = 0; i < 2; i++)
            column_widen(&columns[i], rows[row][i]);
    char text[100] = "";
    FILE *out = fmemopen(text, sizeof(text), "w");
    for (size_t row = 0; row < ARRAY_SIZE(rows); row++)
        columns_print(out, columns, rows[row], ARRAY_SIZE(columns));
    fclose(out);
    assert_string_equal(text, "main       7 x\n"
                              "计算器  1234\n"
                              "é            y\n");
}

static void a_cell_cannot_steer_the_terminal(void **state)
{
    (void)state;
    const struct column columns[] = {{0}, {.gap = 1}};
    char text[100] = "";
    FILE *out = fmemopen(text, sizeof(text), "w");
    COLUMNS_PRINT(out, columns, "a\033[2J", "b\nc");
    fclose(out);
    assert_null(strchr(text, '\033'));
    assert_ptr_equal(strchr(text, '\n'), text + strlen(text) - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cells_are_padded_to_their_width_on_a_terminal),
        cmocka_unit_test(a_cell_cannot_steer_the_terminal),
    };
    setlocale(LC_CTYPE, "C.UTF-8");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
