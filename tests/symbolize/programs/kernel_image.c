/* Stands in for a vmlinux or, compiled with -c and -DMODULE, for a module. It never runs. */
volatile unsigned long counter;

static inline __attribute__((always_inline)) void bump(unsigned long by)
{
    counter += by;
    counter ^= by << 3;
}

__attribute__((noinline)) static void local_work(unsigned long by)
{
    for (int i = 0; i < 3; i++)
        bump(by + counter);
}

__attribute__((noinline)) void do_syscall_64(void)
{
    local_work(counter);
    bump(7);
}

#ifdef MODULE
/* The kernel frees the first, and puts the second after .text. */
__attribute__((section(".init.text"))) void init_module(void)
{
    bump(1);
}

__attribute__((section(".text.unlikely"))) void rare_work(void)
{
    bump(2);
}
#else
void entry_SYSCALL_64_after_hwframe(void)
{
    do_syscall_64();
    bump(3);
}
#endif
