/*
 * Code for the linker to remove and to fold. The unused functions share a section that is long
 * enough to reach from address 0 over all the real code of a position-independent program.
 */
volatile int sink;

#define UNUSED_CODE __attribute__((section(".text.unused"), noinline))
#define FOUR(code) code code code code

static inline __attribute__((always_inline)) void unused_step(int value)
{
    sink += value;
}

UNUSED_CODE void unused_long(int value)
{
    FOUR(FOUR(FOUR(unused_step(value);)))
}

#define UNUSED_SHORT(number) UNUSED_NAMED(number)
#define UNUSED_NAMED(number)                    \
    UNUSED_CODE void unused_##number(int value) \
    {                                           \
        unused_step(value + number);            \
    }
#define UNUSED_ONE() UNUSED_SHORT(__COUNTER__)
#define UNUSED_4() UNUSED_ONE() UNUSED_ONE() UNUSED_ONE() UNUSED_ONE()
#define UNUSED_16() UNUSED_4() UNUSED_4() UNUSED_4() UNUSED_4()
#define UNUSED_64() UNUSED_16() UNUSED_16() UNUSED_16() UNUSED_16()
#define UNUSED_256() UNUSED_64() UNUSED_64() UNUSED_64() UNUSED_64()
UNUSED_256()

__attribute__((noinline)) int first_twin(int value)
{
    return value * 7 + sink;
}

__attribute__((noinline)) int second_twin(int value)
{
    return value * 7 + sink;
}

int main(int argc, char **argv)
{
    sink = first_twin(argc);
    return second_twin(argv[0][0]);
}
