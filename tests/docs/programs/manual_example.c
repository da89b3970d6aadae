/* Stands for every program in the manual's commands, with the functions and regions they name. */
#include "spin.h"

#include <sonde/region.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

void lexer_next(void) __asm__("_ZN6parser5Lexer4nextEv");

KEPT void lexer_next(void)
{
    SPIN_MS(5);
}

KEPT void parse(void)
{
    SPIN_MS(20);
    lexer_next();
    STAY();
}

KEPT void hot_function(void)
{
    for (double until = thread_ms() + 100; thread_ms() < until;)
        for (int i = 0; i < 5000; i++) {
            void *volatile block = malloc(64);
            for (int turn = 0; turn < 200; turn++)
                STAY();
            free(block);
        }
}

KEPT void solve(void)
{
    hot_function();
    STAY();
}

int main(int argc, char **argv)
{
    int is_server = argc && strstr(argv[0], "server");
    prctl(PR_TASK_PERF_EVENTS_ENABLE);
    /* As a server, it stays for those that attach to it or control it. */
    do {
        sonde_region_begin("request");
        parse();
        solve();
        sonde_region_end();
        usleep(20000);
    } while (getenv("KEEPS_RUNNING") || (is_server && access("ctl", F_OK) == 0));
    return 0;
}
