/*
 * A tiny x86-64 JIT that puts every function at one address. Its words are steps: "map" or "dump"
 * choose how it tells of its code and "mute" ends the map, "fork" goes on in a child, "exec" starts
 * it anew, "wait" waits for a line of input, and any other is a function to compile and run.
 */
#include "spin.h"

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* push %rbp; mov %rsp, %rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret */
static const unsigned char loop[] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";
static FILE *map, *dump;

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static FILE *create(const char *prefix, const char *suffix)
{
    char path[64];
    snprintf(path, sizeof(path), "%s%d%s", prefix, getpid(), suffix);
    return fopen(path, "w+");
}

static void open_dump(void)
{
    dump = create("jit-", ".dump");
    fwrite((uint32_t[]){0x4a695444, 1, 40, 62, 0, (uint32_t)getpid()}, 4, 6, dump);
    fwrite((uint64_t[]){now(), 0}, 8, 2, dump);
    if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) == MAP_FAILED)
        _exit(1);
}

static void announce(void *code, const char *name)
{
    uint64_t address = (uintptr_t)code;
    if (map)
        fprintf(map, "%lx %zx %s\n", address, sizeof(loop), name);
    if (dump) {
        fwrite((uint32_t[]){2, 56}, 4, 2, dump);
        fwrite((uint64_t[]){now(), address, 1, address, strlen(name)}, 8, 5, dump);
        fwrite("toy.src", 8, 1, dump);
        fwrite((uint32_t[]){0, (uint32_t)(57 + strlen(name) + sizeof(loop))}, 4, 2, dump);
        fwrite((uint64_t[]){now(), 0, address, address, sizeof(loop), now()}, 8, 6, dump);
        fwrite(name, strlen(name) + 1, 1, dump);
        fwrite(loop, sizeof(loop), 1, dump);
    }
    fflush(NULL);
}

KEPT void run_compiled(void *code)
{
    for (double until = thread_ms() + 25; thread_ms() < until;)
        ((void (*)(long))code)(300000);
}

int main(int count, char **words)
{
    void *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, loop, sizeof(loop));
    for (int i = 1; i < count; i++) {
        if (strcmp(words[i], "map") == 0) {
            map = create("/tmp/perf-", ".map");
        } else if (strcmp(words[i], "mute") == 0) {
            map = NULL;
        } else if (strcmp(words[i], "dump") == 0) {
            open_dump();
        } else if (strcmp(words[i], "fork") == 0) {
            if (fork())
                return wait(NULL) < 0;
        } else if (strcmp(words[i], "exec") == 0) {
            return execv(words[0], (words[i] = words[0], words + i));
        } else if (strcmp(words[i], "wait") == 0) {
            getchar();
        } else {
            announce(code, words[i]);
            run_compiled(code);
            printf("%d\n", getpid());
            fflush(stdout);
        }
    }
    return 0;
}
