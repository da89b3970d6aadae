/*
 * Loads code while the process $RECORDER is stopped and its ring of mappings is full.
 * lost_mappings OLD.so NEW.so [COPY]: NEW takes OLD's place, and only NEW's code ever runs. With
 * COPY of this program, that runs it in a new process whose fork and exec are lost too.
 */
#include "spin.h"

#include <dlfcn.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef FUNCTION
void FUNCTION(double ms);
KEPT void FUNCTION(double ms)
{
    SPIN_MS(ms);
}
#else
static void run_new(const char *path, int recorder)
{
    void (*work)(double);
    *(void **)&work = dlsym(dlopen(path, RTLD_NOW), "new_code");
    work(30);
    kill(recorder, SIGCONT);
    work(300);
}

int main(int count, char **words)
{
    const char *pid = getenv("RECORDER");
    if (!pid || count < 3)
        return 2;
    int recorder = (int)strtol(pid, NULL, 10);
    if (strcmp(words[1], "child") == 0) {
        run_new(words[2], recorder);
        return 0;
    }
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof(one), &one);
    void *old = dlopen(words[1], RTLD_NOW);
    void *page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    kill(recorder, SIGSTOP);
    for (int i = 0; i < 10000; i++) {
        mprotect(page, 4096, PROT_READ | PROT_EXEC);
        mprotect(page, 4096, PROT_READ);
    }
    dlclose(old);
    if (count < 4)
        run_new(words[2], recorder);
    else if (fork() == 0)
        execl(words[3], words[3], "child", words[2], NULL);
    wait(NULL);
    return 0;
}
#endif
