// Each of 20 calls of step() touches 10 new pages, and yields halfway to a main that touches 100.
#include <boost/context/fiber.hpp>
#include <sys/mman.h>

using boost::context::fiber;
enum { PAGE = 4096, CALLS = 20 };
static char *fresh;

static void touch(int pages)
{
    for (; pages--; fresh += PAGE)
        *(volatile char *)fresh = 1;
}

extern "C" __attribute__((noinline)) void step(fiber &scheduler)
{
    touch(5);
    scheduler = std::move(scheduler).resume();
    touch(5);
}

int main()
{
    size_t size = CALLS * 200 * PAGE;
    fresh = (char *)mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(fresh, size, MADV_NOHUGEPAGE);
    fiber worker([](fiber &&scheduler) {
        for (int i = 0; i < CALLS; i++)
            step(scheduler);
        return std::move(scheduler);
    });
    while ((worker = std::move(worker).resume()))
        touch(100);
}
