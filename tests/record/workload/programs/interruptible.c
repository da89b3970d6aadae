/*
 * Makes the system calls that a pending signal cuts short, and prints how often each went wrong.
 * Another process sends it a signal that it ignores, which reaches only a traced program.
 */
#include "check.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = 1 << 20, PIECES = 4, WAIT_MS = 4, TIMES = 3 };

static unsigned char sent[SIZE], got[SIZE];
static const struct timespec wait_time = {0, WAIT_MS * 1000000L};

static bool has_succeeded(pid_t child)
{
    int status;
    return waitpid(child, &status, 0) == child && status == 0;
}

static bool is_asleep(pid_t pid)
{
    char path[64], state = 0;
    snprintf(path, sizeof(path), "/proc/%d/stat", pid);
    FILE *file = fopen(path, "r");
    CHECK(file && fscanf(file, "%*s %*s %c", &state) == 1);
    fclose(file);
    return state == 'S';
}

static void close_both(const int ends[2])
{
    close(ends[0]);
    close(ends[1]);
}

static void set_timeout(int fd, int option, long ms)
{
    setsockopt(fd, SOL_SOCKET, option, &(struct timeval){0, ms * 1000}, sizeof(struct timeval));
}

static void set_small_buffers(const int ends[2])
{
    setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){SIZE / 16}, sizeof(int));
    setsockopt(ends[1], SOL_SOCKET, SO_RCVBUF, &(int){SIZE / 16}, sizeof(int));
}

static void open_terminal(int ends[2], cc_t minimum, cc_t tenths_of_second)
{
    struct termios raw = {0};
    cfmakeraw(&raw);
    raw.c_cflag |= CREAD | B9600;
    raw.c_cc[VMIN] = minimum;
    raw.c_cc[VTIME] = tenths_of_second;
    CHECK(openpty(&ends[1], &ends[0], NULL, &raw, NULL) == 0);
}

static void connect_by_tcp(int ends[2])
{
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    int server = socket(AF_INET, SOCK_STREAM, 0);
    ends[1] = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(server, (void *)&address, size) == 0 && listen(server, 1) == 0 &&
          getsockname(server, (void *)&address, &size) == 0 &&
          connect(ends[1], (void *)&address, size) == 0);
    ends[0] = accept(server, NULL, NULL);
    close(server);
}

/* The peer pauses, so that the call is sure to be waiting when a signal comes. */
static bool with_peer(int ends[2], bool peer_writes, size_t size, ssize_t (*call)(int fd))
{
    pid_t peer = fork();
    int own = ends[!peer_writes], other = ends[peer_writes];
    if (!peer) {
        close(own);
        for (size_t at = 0; at < size;) {
            usleep(at % (size / PIECES) ? 0 : 1000);
            size_t piece = size / PIECES - at % (size / PIECES);
            ssize_t moved =
                peer_writes ? write(other, sent + at, piece) : read(other, got + at, piece);
            at += moved > 0 ? (size_t)moved : (_exit(1), 0);
        }
        _exit(!peer_writes && memcmp(sent, got, size) != 0);
    }
    close(other);
    memset(got, 0, size);
    bool is_whole = call(own) == (ssize_t)size && (!peer_writes || memcmp(sent, got, size) == 0);
    close(own);
    return has_succeeded(peer) && is_whole;
}

static bool over_socket(int type, bool peer_writes, size_t size, ssize_t (*call)(int fd))
{
    int ends[2];
    CHECK(socketpair(AF_UNIX, type, 0, ends) == 0);
    return with_peer(ends, peer_writes, size, call);
}

static int filled_file(void)
{
    int fd = memfd_create("data", 0);
    CHECK(write(fd, sent, SIZE) == SIZE && lseek(fd, 0, SEEK_SET) == 0);
    return fd;
}

#define PARTS(bytes)                     \
    (struct iovec[])                     \
    {                                    \
        {bytes, SIZE / 2}, {bytes, 0},   \
        {                                \
            (bytes) + SIZE / 2, SIZE / 2 \
        }                                \
    }

static ssize_t by_send(int fd)
{
    return send(fd, sent, SIZE, MSG_NOSIGNAL);
}

static ssize_t by_sendmsg(int fd)
{
    return sendmsg(fd, &(struct msghdr){.msg_iov = PARTS(sent), .msg_iovlen = 3}, MSG_NOSIGNAL);
}

static ssize_t by_pwritev2(int fd)
{
    return pwritev2(fd, PARTS(sent), 3, -1, 0);
}

static ssize_t by_sendfile(int fd)
{
    int file = filled_file();
    ssize_t size = sendfile(fd, file, NULL, SIZE);
    close(file);
    return size;
}

/* It asks for more than the pipe has, which must not make it wait. */
static ssize_t by_splice(int fd)
{
    int ends[2];
    CHECK(pipe(ends) == 0 && fcntl(ends[1], F_SETPIPE_SZ, SIZE) >= SIZE &&
          write(ends[1], sent, SIZE) == SIZE);
    ssize_t size = splice(ends[0], NULL, fd, NULL, 2 * (size_t)SIZE, 0);
    close_both(ends);
    return size;
}

static ssize_t by_recv(int fd)
{
    return recv(fd, got, SIZE, MSG_WAITALL);
}

static ssize_t by_recvmsg(int fd)
{
    return recvmsg(fd, &(struct msghdr){.msg_iov = PARTS(got), .msg_iovlen = 3}, MSG_WAITALL);
}

enum { FEW_BYTES = 4000 };

static ssize_t by_peeking(int fd)
{
    return recv(fd, got, FEW_BYTES, MSG_WAITALL | MSG_PEEK);
}

static ssize_t by_recvmmsg(int fd)
{
    struct iovec parts[PIECES];
    struct mmsghdr messages[PIECES];
    for (size_t i = 0; i < PIECES; i++) {
        parts[i] = (struct iovec){got + i * FEW_BYTES / PIECES, FEW_BYTES / PIECES};
        messages[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &parts[i], .msg_iovlen = 1}};
    }
    return (ssize_t)recvmmsg(fd, messages, PIECES, 0, NULL) * FEW_BYTES / PIECES;
}

/* MSG_WAITALL means nothing here, so no two messages may be joined. */
static ssize_t by_single_messages(int fd)
{
    ssize_t size = 0;
    for (int i = 0; i < PIECES; i++)
        if (recv(fd, got + size, FEW_BYTES, MSG_WAITALL) == FEW_BYTES / PIECES)
            size += FEW_BYTES / PIECES;
    return size;
}

static bool socket_transfers(void)
{
    static ssize_t (*const senders[])(int) = {by_send, by_sendmsg, by_pwritev2, by_sendfile,
                                              by_splice};
    bool is_right = true;
    for (size_t i = 0; i < sizeof(senders) / sizeof(*senders); i++)
        is_right &= over_socket(SOCK_STREAM, false, SIZE, senders[i]);
    return is_right;
}

static bool waiting_for_all(void)
{
    int first[2], second[2];
    connect_by_tcp(first);
    bool is_right = with_peer(first, true, SIZE, by_recvmsg);
    connect_by_tcp(second);
    return is_right && with_peer(second, true, FEW_BYTES, by_peeking) &&
           over_socket(SOCK_STREAM, true, SIZE, by_recv) &&
           over_socket(SOCK_STREAM, true, SIZE, by_recvmsg);
}

static bool datagrams(void)
{
    return over_socket(SOCK_SEQPACKET, true, FEW_BYTES, by_recvmmsg) &&
           over_socket(SOCK_SEQPACKET, true, FEW_BYTES, by_single_messages);
}

static ssize_t by_low_water_mark(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &(int){FEW_BYTES}, sizeof(int));
    return read(fd, got, SIZE);
}

enum { KEYS = 16 };

static ssize_t by_read(int fd)
{
    return read(fd, got, SIZE);
}

static bool reads_with_a_minimum(void)
{
    int ends[2];
    open_terminal(ends, KEYS, 0);
    int kept_open = dup(ends[1]); /* a hangup would discard what has been typed */
    bool is_right = with_peer(ends, true, KEYS, by_read);
    close(kept_open);
    return is_right && over_socket(SOCK_STREAM, true, FEW_BYTES, by_low_water_mark);
}

/* Before Linux 5.12, sendfile waits for a pipe's reader. Since then it stops when that is full. */
static bool sends_to_pipe(int from)
{
    struct utsname host;
    int ends[2];
    CHECK(uname(&host) == 0 && pipe(ends) == 0);
    if (strverscmp(host.release, "5.12") < 0)
        return with_peer(ends, false, SIZE, by_sendfile);
    bool is_short = sendfile(ends[1], from, &(off_t){0}, SIZE) < SIZE;
    close_both(ends);
    return is_short;
}

static bool file_transfers(void)
{
    int from = filled_file(), to = memfd_create("copy", 0), zero = open("/dev/zero", O_RDONLY);
    bool is_right = sends_to_pipe(from);
    for (int i = 0; i < 10; i++)
        is_right &= copy_file_range(from, &(loff_t){0}, to, &(loff_t){0}, SIZE, 0) == SIZE &&
                    sendfile(to, from, &(off_t){0}, SIZE) == SIZE && lseek(to, 0, SEEK_SET) == 0 &&
                    readv(zero, PARTS(got), 3) == SIZE && pread(zero, got, SIZE, 0) == SIZE;
    for (const int *fd = (int[]){from, to, zero, -1}; *fd >= 0; fd++)
        close(*fd);
    return is_right;
}

/* Each of these waits for nothing, and says whether its time ran out. */

static bool epoll_waits(void)
{
    int fd = epoll_create1(0), result = epoll_wait(fd, &(struct epoll_event){0}, 1, WAIT_MS);
    close(fd);
    return result == 0;
}

static bool socket_waits(void)
{
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    set_timeout(ends[0], SO_RCVTIMEO, 3 * WAIT_MS);
    bool has_timed_out = recv(ends[0], got, 1, 0) < 0 && errno == EAGAIN;
    close_both(ends);
    return has_timed_out;
}

static bool splice_waits(void)
{
    int ends[2], output[2];
    connect_by_tcp(ends);
    CHECK(pipe(output) == 0);
    set_timeout(ends[0], SO_RCVTIMEO, 3 * WAIT_MS);
    bool has_timed_out = splice(ends[0], NULL, output[1], NULL, 1, 0) < 0 && errno == EAGAIN;
    close_both(ends);
    close_both(output);
    return has_timed_out;
}

static bool terminal_waits(void)
{
    int ends[2];
    open_terminal(ends, 0, 1);
    bool has_timed_out = read(ends[0], got, KEYS) == 0;
    close_both(ends);
    return has_timed_out;
}

/* Each of these moves part of its data, and then the time runs out. */
static bool partial_waits(void)
{
    int ends[2], terminal[2];
    connect_by_tcp(ends);
    set_timeout(ends[0], SO_RCVTIMEO, 3 * WAIT_MS);
    set_timeout(ends[0], SO_SNDTIMEO, 3 * WAIT_MS);
    set_small_buffers(ends);
    open_terminal(terminal, KEYS, 1);
    bool is_right = write(ends[1], sent, 3) == 3 && recv(ends[0], got, 9, MSG_WAITALL) == 3 &&
                    write(ends[0], sent, SIZE) < SIZE && write(terminal[1], "abc", 3) == 3 &&
                    read(terminal[0], got, KEYS) == 3;
    close_both(ends);
    close_both(terminal);
    return is_right;
}

/* The peer resets the connection in the middle of a call. */
static bool with_reset(ssize_t (*call)(int fd))
{
    int ends[2];
    connect_by_tcp(ends);
    set_small_buffers(ends);
    CHECK(write(ends[1], sent, 3) == 3 && write(ends[0], sent, 3) == 3);
    pid_t self = getpid(), peer = fork();
    if (!peer) {
        while (!is_asleep(self))
            usleep(1000);
        _exit(usleep(WAIT_MS * 1000));
    }
    close(ends[1]);
    ssize_t part = call(ends[0]), rest = call(ends[0]);
    bool is_right = part > 0 && part < SIZE && rest < 0 && errno == ECONNRESET;
    close(ends[0]);
    return has_succeeded(peer) && is_right;
}

static ssize_t by_write(int fd)
{
    return write(fd, sent, SIZE);
}

static bool resets(void)
{
    return with_reset(by_recv) && with_reset(by_write);
}

static bool signal_waits(void)
{
    return sigtimedwait(&(sigset_t){0}, NULL, &wait_time) < 0 && errno == EAGAIN;
}

static bool sleeps(void)
{
    struct timespec left = wait_time;
    return nanosleep(&left, &left) == 0;
}

static bool plain_sleeps(void)
{
    return nanosleep(&wait_time, NULL) == 0;
}

static bool polls(void)
{
    return poll(NULL, 0, WAIT_MS) == 0;
}

static bool futex_waits(void)
{
    return syscall(SYS_futex, &(int){0}, FUTEX_WAIT_PRIVATE, 0, &wait_time) < 0 &&
           errno == ETIMEDOUT;
}

static bool aio_waits(void)
{
    static aio_context_t context;
    static int ready;
    ready = ready ?: eventfd(1, 0);
    struct iocb request = {.aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = ready, .aio_buf = POLLIN};
    if ((!context && syscall(SYS_io_setup, 4, &context) != 0) ||
        syscall(SYS_io_submit, context, 1, &(struct iocb *){&request}) != 1)
        return sleeps();
    return syscall(SYS_io_getevents, context, 2, 2, (struct io_event[2]){0}, &wait_time) == 1;
}

/* It submits a timeout and waits for it in one call. Many containers have no io_uring. */
static bool ring_waits(void)
{
    struct io_uring_params layout = {0};
    int ring = (int)syscall(SYS_io_uring_setup, 1, &layout);
    if (ring < 0)
        return sleeps();
    char *queues = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *request =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
    struct __kernel_timespec timeout = {0, wait_time.tv_nsec};
    *request =
        (struct io_uring_sqe){.opcode = IORING_OP_TIMEOUT, .addr = (uintptr_t)&timeout, .len = 1};
    __atomic_store_n((unsigned *)(queues + layout.sq_off.tail), 1, __ATOMIC_RELEASE);
    bool is_right = syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) == 1 &&
                    __atomic_load_n((unsigned *)(queues + layout.cq_off.tail), __ATOMIC_ACQUIRE);
    munmap(queues, 4096);
    munmap(request, 4096);
    close(ring);
    return is_right;
}

static void forbid_restart_syscall(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_restart_syscall, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
          prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}) == 0);
}

static void try(const char *name, bool (*is_right)(void), double least_ms)
{
    int faults = 0;
    for (int i = 0; i < TIMES; i++) {
        double start = wall_ms();
        faults += !is_right() || wall_ms() - start < least_ms;
    }
    printf("> %s: %d wrong\n", name, faults);
    fflush(stdout);
}

#define TRY(function, least_ms) try(#function, function, least_ms)

/* In microseconds. Under any tracer a program stands still if signals come faster than they are
 * handled, so they are rarer on a slow machine, such as an emulated one. */
static unsigned pause_between_signals(void)
{
    double shortest_ms = 1;
    for (int i = 0; i < 20; i++) {
        double start = wall_ms();
        is_asleep(getpid());
        double taken = wall_ms() - start;
        shortest_ms = taken < shortest_ms ? taken : shortest_ms;
    }
    return shortest_ms < 0.01 ? 300 : (unsigned)(30 * 1000 * shortest_ms);
}

int main(void)
{
    for (size_t i = 0; i < SIZE; i++)
        sent[i] = (unsigned char)(i * i >> 5);
    pid_t self = getpid();
    unsigned pause = pause_between_signals();
    if (!fork()) {
        while (getppid() == self && kill(self, SIGWINCH) == 0)
            usleep(pause);
        _exit(0);
    }
    TRY(socket_transfers, 0);
    TRY(waiting_for_all, 0);
    TRY(datagrams, 0);
    TRY(file_transfers, 0);
    TRY(reads_with_a_minimum, 0);
    TRY(socket_waits, WAIT_MS);
    TRY(splice_waits, WAIT_MS);
    TRY(terminal_waits, 90);
    TRY(partial_waits, 90);
    TRY(resets, 0);
    TRY(epoll_waits, WAIT_MS);
    TRY(signal_waits, WAIT_MS);
    TRY(aio_waits, WAIT_MS);
    forbid_restart_syscall();
    TRY(sleeps, WAIT_MS);
    TRY(plain_sleeps, WAIT_MS);
    TRY(polls, WAIT_MS);
    TRY(futex_waits, WAIT_MS);
    /* Last, since closing a ring interrupts a later sleep even without a tracer. */
    TRY(ring_waits, WAIT_MS);
}
