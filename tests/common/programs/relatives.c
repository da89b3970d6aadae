/* Spends argv[1] ms each in itself, in a thread, in a forked child, and in the program argv[2],
 * which that child becomes. */
#include "spin.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static double ms;

KEPT void in_parent(void)
{
    SPIN_MS(ms);
}

KEPT void *in_thread(void *unused)
{
    prctl(PR_SET_NAME, "worker");
    SPIN_MS(ms);
    return unused;
}

KEPT void in_child(void)
{
    SPIN_MS(ms);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    ms = strtod(argv[1], NULL);
    if (fork() == 0) {
        in_child();
        execl(argv[2], argv[2], argv[1], NULL);
        _exit(1);
    }
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    in_parent();
    pthread_join(thread, NULL);
    int status;
    return wait(&status) < 0 || status != 0;
}
