/* Functions that are easily mistaken for each other. Linked with names_twins_other.c. */
#include "spin.h"

void run_other(void);

KEPT static void helper(void)
{
    SPIN_MS(20);
}

KEPT void left_twin(long turns)
{
    while (turns--)
        STAY();
}

KEPT void right_twin(long turns)
{
    while (turns--)
        STAY();
}

KEPT static void compute_impl(void)
{
    SPIN_MS(21);
}

void compute(void) __attribute__((weak, alias("compute_impl")));
static void local(void) __attribute__((used, alias("compute_impl")));

KEPT static void chosen_variant(void)
{
    SPIN_MS(22);
}

__attribute__((used)) static void (*choose(void))(void)
{
    return chosen_variant;
}

void dispatched(void) __attribute__((ifunc("choose")));

int main(void)
{
    helper();
    run_other();
    for (double until = thread_ms() + 20; thread_ms() < until;)
        right_twin(300000);
    left_twin(1);
    compute();
    dispatched();
    return 0;
}
