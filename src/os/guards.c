#include "os/guards.h"

#include "base/alloc.h"

#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

/* Without stdio or the heap, since a signal handler calls it. NULL if nothing is there. */
static const char *file_mapped_at(uintptr_t address, char *line, size_t size)
{
    int maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    ssize_t got;
    for (off_t at = 0; (got = pread(maps, line, size - 1, at)) > 0; at += (off_t)strlen(line) + 1) {
        line[got] = '\0';
        *strchrnul(line, '\n') = '\0';
        char *rest;
        if (address >= strtoul(line, &rest, 16) && address < strtoul(rest + 1, NULL, 16))
            return strchr(line, '/');
    }
    return NULL;
}

static void report_shrunk_file(int signal_number, siginfo_t *fault, void *context)
{
    (void)signal_number, (void)context;
    char line[2 * PATH_MAX], message[4 * sizeof(line) + 100], *end = message;
    const char *path = file_mapped_at((uintptr_t)fault->si_addr, line, sizeof(line));
    for (const unsigned char *at = (const unsigned char *)(path ?: "a file"); *at; at++) {
        if (*at >= ' ' && *at <= '~') {
            *end++ = (char)*at;
            continue;
        }
        end = stpcpy(end, "\\x");
        *end++ = "0123456789abcdef"[*at / 16];
        *end++ = "0123456789abcdef"[*at % 16];
    }
    stpcpy(end, " shrank, or its disk failed, while it was being read");
    exit_at_once(message);
}

static void do_nothing(int signal_number)
{
    (void)signal_number;
}

uint64_t memory_available(void)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_AS, &limit);
    return MIN(limit.rlim_cur, (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize());
}

/* A file that took the number of a closed stream would get our messages written into it. */
static void occupy_closed_streams(void)
{
    int fd;
    do
        fd = open("/", O_PATH | O_CLOEXEC); /* reads and writes fail as if it were closed */
    while (fd >= 0 && fd <= STDERR_FILENO);
    close(fd);
}

void guards_install(void)
{
    enum { ARENAS_IN_ONE_GIB = 2 };
    occupy_closed_streams();
    sigaction(SIGBUS,
              &(struct sigaction){.sa_sigaction = report_shrunk_file, .sa_flags = SA_SIGINFO},
              NULL);
    /* Unlike SIG_IGN, a handler does not outlive an exec. */
    if (signal(SIGXFSZ, do_nothing) == SIG_IGN)
        signal(SIGXFSZ, SIG_IGN);
    /* Each thread's arena reserves 64 MiB of addresses. */
    struct rlimit addresses;
    if (getrlimit(RLIMIT_AS, &addresses) == 0 && addresses.rlim_cur != RLIM_INFINITY)
        mallopt(M_ARENA_MAX, (int)MIN(MAX(ARENAS_IN_ONE_GIB * (addresses.rlim_cur >> 30), 1), 64));
}
