/* Preloaded: like Linux before 5.5, it refuses any flag in the answer to a notification. */
#include <errno.h>
#include <linux/seccomp.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int ioctl(int fd, unsigned long request, ...)
{
    va_list rest;
    va_start(rest, request);
    struct seccomp_notif_resp *answer = va_arg(rest, void *);
    va_end(rest);
    if (request != SECCOMP_IOCTL_NOTIF_SEND || !answer->flags)
        return (int)syscall(SYS_ioctl, fd, request, answer);
    errno = EINVAL;
    return -1;
}
