/* A child under ptrace, for the programs that compare an emulator with the processor. */
#pragma once

#include "record/samplers/softbranch/emulator.h"
#include "record/tasks/task_memory.h"

#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

enum { STRETCH = 400 };

static struct emulator *emulator;
static struct memory_copy memory;
static struct tracee child;
static struct thread_registers registers;
static unsigned long compared, unfollowed;

/* The signal that stopped it; 0 if it has ended. */
static int await_stop(void)
{
    int status;
    bool is_stopped = waitpid(child.tid, &status, 0) > 0 && WIFSTOPPED(status);
    return is_stopped && tracee_get_registers(&child, &registers) ? WSTOPSIG(status) : 0;
}

static int resume(int request)
{
    tracee_request(&child, request, 0, 0);
    return await_stop();
}

static bool is_child(void)
{
    child.tid = fork();
    if (!child.tid)
        return ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0;
    if (!await_stop())
        errx(2, "cannot trace");
    tracee_request(&child, PTRACE_SETOPTIONS, 0, PTRACE_O_EXITKILL);
    return false;
}

static void start_emulator(void)
{
    memory_copy_reset(&memory, child.tid);
    if (!emulator->start(emulator, &child, &registers, &memory))
        errx(2, "cannot read the registers");
}

static uint64_t random_word(void)
{
    return hash_word((uint64_t)random()) << 20 ^ hash_word((uint64_t)random());
}

static void compare_stretch(void);

static void compare_program(long stretches, char **command)
{
    if (is_child())
        _exit(execvp(command[0], command));
    /* It skips the loader, which reads the time-stamp counter. */
    for (unsigned pause = 50000; stretches > 0; pause = (unsigned)random() % 1000) {
        tracee_request(&child, PTRACE_CONT, 0, 0);
        usleep(pause);
        kill(child.tid, SIGSTOP);
        if (!await_stop())
            errx(2, "the program ended too soon");
        if (registers.call < 0) {
            compare_stretch();
            stretches--;
        }
    }
}
