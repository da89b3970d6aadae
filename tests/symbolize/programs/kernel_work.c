/*
 * Spends CPU time in the kernel. The thread is named after the last word.
 *   zero                    reading /dev/zero
 *   hash ALGORITHM [WORD]   in the module that has the algorithm
 *   bpf - [WORD]            in the BPF program that it holds
 *   borrow PID [WORD]       in the BPF program that another process holds
 *   seccomp                 in a classic filter, which the kernel compiles but does not list
 *   hold NAME COMMAND..     loads a BPF program, and runs the command
 */
#include <err.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <linux/filter.h>
#include <linux/if_alg.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { HELD_FD = 100, STEPS = 400, WORK_MS = 400, LEAST_ROUNDS = 30 };
static char buffer[1 << 16];

static int checked(long result, const char *what)
{
    if (result < 0)
        err(1, "%s", what);
    return (int)result;
}

/* A guest is charged for the time in which its host ran something else, and gets no samples. */
static bool has_time_left(void)
{
    static clock_t start;
    static int rounds;
    start = start ? start : clock();
    return rounds++ < LEAST_ROUNDS || clock() - start < WORK_MS * (CLOCKS_PER_SEC / 1000);
}

static void read_zeroes(void)
{
    int fd = checked(open("/dev/zero", O_RDONLY), "/dev/zero");
    while (has_time_left())
        for (int i = 0; i < 20; i++)
            checked(read(fd, buffer, sizeof(buffer)), "read");
}

static void hash(const char *algorithm)
{
    struct sockaddr_alg address = {.salg_family = AF_ALG, .salg_type = "hash"};
    snprintf((char *)address.salg_name, sizeof(address.salg_name), "%s", algorithm);
    int family = checked(socket(AF_ALG, SOCK_SEQPACKET, 0), "AF_ALG");
    checked(bind(family, (struct sockaddr *)&address, sizeof(address)), algorithm);
    int fd = checked(accept(family, NULL, NULL), "accept");
    while (has_time_left())
        checked(send(fd, buffer, sizeof(buffer), MSG_MORE), "send");
}

static int load_bpf(const char *name)
{
    struct bpf_insn code[STEPS] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = 1}};
    for (int i = 1; i < STEPS - 1; i++)
        code[i] = (struct bpf_insn){.code = BPF_ALU64 | BPF_DIV | BPF_K, .imm = 3};
    code[STEPS - 1].code = BPF_JMP | BPF_EXIT;
    static union bpf_attr load;
    load.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
    load.insn_cnt = STEPS;
    load.insns = (uintptr_t)code;
    load.license = (uintptr_t) "MIT";
    snprintf(load.prog_name, sizeof(load.prog_name), "%s", name);
    return checked(syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load)), "BPF_PROG_LOAD");
}

static void run_bpf(int fd)
{
    static union bpf_attr run;
    run.test.prog_fd = (uint32_t)fd;
    run.test.data_in = (uintptr_t)buffer;
    run.test.data_size_in = 64;
    run.test.repeat = 1000;
    while (has_time_left()) {
        union bpf_attr copy = run;
        checked(syscall(SYS_bpf, BPF_PROG_TEST_RUN, &copy, sizeof(copy)), "BPF_PROG_TEST_RUN");
    }
}

static void run_filter(void)
{
    struct sock_filter code[STEPS];
    for (int i = 0; i < STEPS - 1; i++)
        code[i] = (struct sock_filter)BPF_STMT(BPF_ALU | BPF_DIV | BPF_K, 3);
    code[STEPS - 1] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    checked(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no_new_privs");
    checked(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){STEPS, code}),
            "filter");
    while (has_time_left())
        for (int i = 0; i < 100; i++)
            getppid();
}

int main(int count, char **words)
{
    const char *job = count > 1 ? words[1] : "zero", *name = count > 2 ? words[2] : job;
    prctl(PR_SET_NAME, words[count - 1]);
    if (strcmp(job, "hash") == 0) {
        hash(name);
    } else if (strcmp(job, "bpf") == 0) {
        run_bpf(HELD_FD);
    } else if (strcmp(job, "borrow") == 0) {
        int holder = checked(syscall(SYS_pidfd_open, strtol(name, NULL, 10), 0), "pidfd_open");
        run_bpf(checked(syscall(SYS_pidfd_getfd, holder, HELD_FD, 0), "pidfd_getfd"));
    } else if (strcmp(job, "seccomp") == 0) {
        run_filter();
    } else if (strcmp(job, "hold") == 0 && count > 3) {
        checked(dup2(load_bpf(name), HELD_FD), "dup2");
        checked(execvp(words[3], words + 3), words[3]);
    } else {
        read_zeroes();
    }
    return 0;
}
