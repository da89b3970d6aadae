#include "rdma/softdev/quiet_write.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

uint64_t file_size_limit(void)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &limit);
    return limit.rlim_cur;
}

/* The kernel sends both signals to the writing thread, which takes them back before unblocking. */
ssize_t write_without_signals(int fd, const struct iovec *parts, int count)
{
    sigset_t fatal, before;
    sigemptyset(&fatal);
    sigaddset(&fatal, SIGXFSZ);
    sigaddset(&fatal, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &fatal, &before);
    ssize_t written = writev(fd, parts, count);
    int failure = errno;
    if (written < 0 && (failure == EFBIG || failure == EPIPE))
        sigtimedwait(&fatal, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = failure;
    return written;
}

void tell_user(const char *text)
{
    static const char prefix[] = "sonde: ";
    struct iovec line[] = {
        {(char *)prefix, strlen(prefix)}, {(char *)text, strlen(text)}, {"\n", 1}};
    write_without_signals(STDERR_FILENO, line, 3);
}
