// Leaves step() in the way that argv[1] names, in every other one of 20 calls. Each call touches 10
// new pages while it is under way, and 100 are touched between calls. All else is warmed up first.
// Build it with some of -DJUMPS, -DCONTEXTS and -DTHREADS.
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

enum { CALLS = 20, PAGE = 4096 };

static char *fresh;
static const char *way;
static int cleanups;
static sigjmp_buf outside;
static ucontext_t scheduler, fiber;
alignas(16) static char other_stack[1 << 16];

static bool is(const char *name)
{
    return strcmp(way, name) == 0;
}

#ifdef __clang__
#define KEPT extern "C" __attribute__((noinline))
#else
#define KEPT extern "C" __attribute__((noipa))
#endif

KEPT void touch_inside(int pages)
{
    for (; pages--; fresh += PAGE)
        *(volatile char *)fresh = 1;
}

KEPT void touch_outside(int pages)
{
    for (; pages--; fresh += PAGE)
        *(volatile char *)fresh = 2;
}

struct Inner {
    ~Inner()
    {
        touch_inside(5);
    }
};

struct Outer {
    ~Outer()
    {
        touch_outside(100), cleanups++;
    }
};

KEPT void fail(void)
{
    throw 1;
}

KEPT void jump(sigjmp_buf target)
{
#ifdef JUMPS
    siglongjmp(target, 1);
#else
    (void)target;
#endif
}

extern "C" void step(int leaves, int depth);

KEPT void body(int leaves, int depth)
{
    if (depth) {
        Inner inner;
        return step(leaves, depth - 1);
    }
    if (is("recursion"))
        return leaves ? fail() : void();
    touch_inside(5);
    if (is("throw")) {
        Inner inner;
        return leaves ? fail() : void();
    }
    if (is("caught inside")) {
        try {
            fail();
        } catch (int) {
        }
    }
    sigjmp_buf inside;
    if (is("longjmp inside") && !sigsetjmp(inside, 0))
        jump(inside);
#ifdef CONTEXTS
    if (is("swapcontext") && leaves)
        swapcontext(&fiber, &scheduler);
#endif
    touch_inside(5);
    if (!leaves)
        return;
    if (is("longjmp"))
        jump(outside);
    if (is("signal"))
        raise(SIGUSR1);
#ifdef CONTEXTS
    if (is("setcontext"))
        setcontext(&scheduler);
#endif
#ifdef THREADS
    if (is("pthread_exit"))
        pthread_exit(nullptr);
    if (is("cancel"))
        pthread_cancel(pthread_self()), pthread_testcancel();
#endif
}

KEPT void step(int leaves, int depth)
{
    body(leaves, depth);
}

static void (*function)(int, int);
static int leaving;
static pthread_key_t key;

KEPT void call(void)
{
    function(leaving, is("recursion") ? 2 : 0);
    asm volatile("");
}

KEPT void prepare_thread(void)
{
    pthread_setspecific(key, &key);
    volatile char warm[16 * PAGE];
    for (size_t i = 0; i < sizeof(warm); i += PAGE)
        warm[i] = 0;
}

static void *thread_main(void *)
{
    prepare_thread();
    call();
    return nullptr;
}

static void one_call(void)
{
    if (is("pthread_exit") || is("cancel")) {
        pthread_t thread;
        pthread_create(&thread, nullptr, thread_main, nullptr);
        pthread_join(thread, nullptr);
#ifdef CONTEXTS
    } else if (is("swapcontext") || is("setcontext")) {
        getcontext(&fiber);
        fiber.uc_stack = {other_stack, 0, sizeof(other_stack)};
        fiber.uc_link = &scheduler;
        makecontext(&fiber, call, 0);
        swapcontext(&scheduler, &fiber);
        Outer outer;
        touch_outside(is("swapcontext") ? 100 : 0);
        if (is("swapcontext") && leaving)
            swapcontext(&scheduler, &fiber);
#endif
    } else {
        try {
            Outer outer;
            if (!sigsetjmp(outside, 1))
                call();
        } catch (int) {
        }
    }
}

int main(int, char **argv)
{
    way = argv[1];
    size_t size = (CALLS + 2) * 300 * PAGE;
    fresh = (char *)mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(fresh, size, MADV_NOHUGEPAGE);
    pthread_key_create(&key, [](void *) { Outer outer; });
    stack_t stack = {other_stack, 0, sizeof(other_stack)};
    struct sigaction action = {};
    action.sa_handler = [](int) { jump(outside); };
    action.sa_flags = SA_ONSTACK;
    if (is("signal"))
        sigaltstack(&stack, nullptr), sigaction(SIGUSR1, &action, nullptr);
    for (int i = -2; i < CALLS; i++) {
        function = i < 0 ? body : step; // The first two are rehearsals.
        leaving = i % 2 != 0;
        if (i < 0 && is("recursion"))
            try {
                body(1, 0);
            } catch (int) {
            }
        else
            one_call();
    }
    printf("%d cleanups\n", cleanups);
}
