/*
 * Branches on the results of each kind of arm64 instruction. Every round takes the same path.
 * Build it with -march=armv8.3-a+sve -mbranch-protection=standard -lm.
 */
#ifdef __aarch64__

#include "spin.h"

#include <arm_neon.h>
#include <arm_sve.h>
#include <math.h>
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TURNS = 48 };

static __thread uint64_t state;
static volatile uint64_t total;
static _Alignas(2048) char text[2048], block[2048];

static unsigned next_random(void)
{
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(state >> 40);
}

static KEPT void count(void)
{
    total++;
}

static KEPT void atomics(void)
{
    static uint64_t word;
    uint64_t old, expected = next_random() % 2;
    unsigned failed;
    __atomic_store_n(&word, next_random() % 2, __ATOMIC_RELEASE);
    if (__atomic_compare_exchange_n(&word, &expected, 7, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
        count();
    if (__atomic_fetch_add(&word, next_random(), __ATOMIC_RELAXED) & 1)
        count();
    __asm__ volatile("1: ldaxr %0, %2; add %0, %0, 1; stlxr %w1, %0, %2; retry: cbnz %w1, 1b"
                     : "=&r"(old), "=&r"(failed), "+Q"(word));
    if (old % 3 == 0)
        count();
}

static KEPT void vectors(void)
{
    const uint8_t *bytes = (uint8_t *)text + next_random() % 512;
    uint8x16x2_t halves = vld2q_u8(bytes);
    if (vaddvq_u8(vcgtq_u8(halves.val[0], halves.val[1])) & 1)
        count();
    svbool_t some = svwhilelt_b8(0U, 1 + next_random() % 16);
    if (svptest_any(some, svcmpeq(some, svld1(some, bytes), 'e')))
        count();
    if (sin(next_random() / 1e7) > sqrt(next_random() / 1e7))
        count();
}

static KEPT void strings(void)
{
    const char *from = text + next_random() % 512;
    size_t size = next_random() % 200;
    memcpy(block, from, size);
    block[size] = 0;
    if (strchr(block, 'z'))
        count();
    if (strcmp(block, text + next_random() % 512) < 0)
        count();
    if (next_random() % 4 == 0)
        __asm__ volatile("dc zva, %0" : : "r"(block + 8) : "memory");
    volatile char *tagged = block + ((uint64_t)next_random() << 56);
    if (*tagged)
        count();
}

static KEPT void leave(jmp_buf place)
{
    if (next_random() % 4 == 0)
        _longjmp(place, 1);
}

static KEPT void calls(void *signed_count)
{
    static void (*volatile table[])(void) = {count, atomics};
    jmp_buf place;
    if (!_setjmp(place))
        leave(place);
    table[next_random() % 2]();
    void *plain = signed_count;
    __asm__("xpaci %0" : "+r"(plain));
    if (plain != count || (uintptr_t)__builtin_return_address(0) >> 48)
        abort();
    register void *target __asm__("x19") = signed_count;
    __asm__ volatile("blraaz %0" : : "r"(target) : "x0", "x1", "x2", "x16", "x17", "x30", "memory");
}

/* The true signature is beyond an emulator's knowledge, so it must not guess at these branches. */
#define LOOK_AT_SIGNATURE(how, code)                                                     \
    static KEPT void look_##how(void)                                                    \
    {                                                                                    \
        __asm__ volatile("adr x30, .; paciasp;" code ", 1f; nop; 1:" : : : "x0", "x30"); \
    }
LOOK_AT_SIGNATURE(directly, "tbz x30, 52")
LOOK_AT_SIGNATURE(by_shifting, "lsr x0, x30, 48; tbz x0, 4")
LOOK_AT_SIGNATURE(through_memory, "str x30, [sp, -16]!; ldr x0, [sp], 16; tbz x0, 52")

static void (*const looks[])(void) = {look_directly, look_by_shifting, look_through_memory};

int main(int argc, char **argv)
{
    void *signed_count = count;
    __asm__("paciza %0" : "+r"(signed_count));
    for (size_t i = 0; i < sizeof(text) - 1; i++)
        text[i] = (char)('a' + next_random() % 26);
    for (long left = strtol(argv[1], NULL, 10); left > 0; left--) {
        state = 1;
        for (int turn = 0; turn < TURNS; turn++) {
            if (argc > 2)
                looks[turn % 3]();
            vectors();
            strings();
            calls(signed_count);
        }
    }
    printf("%lu\n", total);
    return 0;
}

#endif
