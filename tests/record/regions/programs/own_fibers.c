/*
 * Calls step() 20 times, on the stack that argv[1] names: "main", "thread", or "fiber", to which it
 * switches in its own assembly.
 */
#include "spin.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { STACK_SIZE = 1 << 16 };

void run_on(void *top, void *(*function)(void *));
#ifdef __aarch64__
__asm__(".globl run_on; .type run_on, %function\n"
        "run_on: stp x19, x30, [sp, #-16]!; mov x19, sp; mov sp, x0\n"
        "        blr x1\n"
        "        mov sp, x19; ldp x19, x30, [sp], #16; ret\n"
        ".size run_on, . - run_on");
#else
__asm__(".globl run_on; .type run_on, @function\n"
        "run_on: push %rbx; mov %rsp, %rbx; mov %rdi, %rsp\n"
        "        call *%rsi\n"
        "        mov %rbx, %rsp; pop %rbx; ret\n"
        ".size run_on, . - run_on");
#endif

KEPT void step(void)
{
    STAY();
}

/* Its frame is large, so that the calls are far from the top of a thread's stack. */
KEPT void *call_from_deep(void *unused)
{
    volatile char room[2 << 20];
    room[0] = 0;
    for (int i = 0; i < 20; i++)
        step();
    return room[0] ? NULL : unused;
}

KEPT void *call(void *unused)
{
    for (int i = 0; i < 20; i++)
        step();
    return unused;
}

int main(int count, char **words)
{
    pthread_t thread;
    if (strcmp(words[count - 1], "thread") == 0)
        return pthread_create(&thread, NULL, call_from_deep, NULL) || pthread_join(thread, NULL);
    if (strcmp(words[count - 1], "main") == 0)
        return call_from_deep(NULL) != NULL;
    char *stack = malloc(STACK_SIZE);
    run_on(stack + STACK_SIZE, call);
    free(stack);
    return 0;
}
