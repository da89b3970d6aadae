/* Address spaces that fork and change, against an array with an entry for each address. */
#include "process/address_space.h"

#include <setjmp.h>

#include <cmocka.h>

enum { ADDRESSES = 2000, PROCESSES = 4, STEPS = 4000 };

struct modelled_space {
    struct address_space *space;
    uint64_t biases[ADDRESSES]; /* 0 where nothing is mapped */
};

static void assert_agrees(const struct modelled_space *process)
{
    size_t mapped = 0;
    for (uint64_t address = 0; address < ADDRESSES; address++) {
        const struct mapping *found = address_space_find(process->space, address);
        assert_int_equal(found ? found->bias : 0, process->biases[address]);
        mapped += found != NULL;
        uint64_t end = MIN(address + address % 5, ADDRESSES), any = 0;
        for (uint64_t inside = address; inside < end; inside++)
            any |= process->biases[inside];
        assert_int_equal(address_space_overlaps(process->space, address, end), any != 0);
    }
    if (process->space)
        address_space_each(mapping, process->space)
            mapped -= mapping->end - mapping->start;
    assert_int_equal(mapped, 0);
}

static void map_at_random(struct modelled_space *process, uint64_t bias)
{
    static struct module module;
    uint64_t start = (uint64_t)random() % ADDRESSES,
             length = (uint64_t)random() % (random() % 300 ? 6 : ADDRESSES),
             end = MIN(start + length, ADDRESSES);
    address_space_map(&process->space, (struct mapping){start, end, bias, bias ? &module : NULL});
    for (uint64_t address = start; address < end; address++)
        process->biases[address] = bias;
}

static void each_process_sees_only_its_own_changes(void **state)
{
    (void)state;
    static struct modelled_space processes[PROCESSES];
    srandom(1);
    for (uint64_t step = 1; step <= STEPS; step++) {
        struct modelled_space *process = &processes[random() % PROCESSES],
                              *other = &processes[random() % PROCESSES];
        if (random() % 20 == 0) {
            address_space_share(other->space);
            address_space_release(process->space);
            *process = *other;
        }
        map_at_random(process, random() % 5 ? step : 0);
        if (step % 8 == 0)
            assert_agrees(other);
    }
    for (size_t i = 0; i < PROCESSES; i++)
        address_space_release(processes[i].space);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_process_sees_only_its_own_changes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
