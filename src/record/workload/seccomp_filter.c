#include "record/workload/seccomp_filter.h"

#include "os/parallel.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <poll.h>
#include <signal.h>
#include <sonde/region.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#if defined(__x86_64__)
#define NATIVE_ARCH AUDIT_ARCH_X86_64
#define COMPAT_ARCH AUDIT_ARCH_I386
#else
#define NATIVE_ARCH AUDIT_ARCH_AARCH64
#define COMPAT_ARCH AUDIT_ARCH_ARM
#endif
enum { COMPAT_PRCTL = 172 }; /* on both */

/* Since Linux 6.6: caller and listener take turns on one CPU. */
#define LISTENER_SET_FLAGS SECCOMP_IOW(4, uint64_t)
#define LISTENER_SYNC_WAKE_UP 1UL

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP_IF(value, when_equal, otherwise) \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, when_equal, otherwise)

static int install(void)
{
    /* Other calls are decided by their number alone, so the kernel caches the verdict. */
    static struct sock_filter code[] = {
        LOAD(arch),
        SKIP_IF(NATIVE_ARCH, 0, 2),
        LOAD(nr),
        SKIP_IF(SYS_prctl, 3, 7),
        SKIP_IF(COMPAT_ARCH, 0, 6),
        LOAD(nr),
        SKIP_IF(COMPAT_PRCTL, 0, 4),
        LOAD(args[0]),
        SKIP_IF(PR_TASK_PERF_EVENTS_DISABLE, 3, 0),
        SKIP_IF(PR_TASK_PERF_EVENTS_ENABLE, 2, 0),
        SKIP_IF(SONDE_REGION_PRCTL, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
    };
    struct sock_fprog program = {ARRAY_SIZE(code), code};
    unsigned flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    /* Since Linux 5.19, a signal need not make a call that we have seen come twice. */
    long fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                      flags | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, &program);
    if (fd < 0 && errno == EINVAL)
        fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
    return (int)fd;
}

int region_filter_install(bool may_drop_privileges)
{
    int fd = install();
    if (fd < 0 && errno == EACCES && may_drop_privileges &&
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0)
        fd = install();
    return fd;
}

static void *filter_own_thread(void *result)
{
    int fd = region_filter_install(true);
    *(int *)result = fd < 0 ? -errno : fd;
    return NULL;
}

/* A filter cannot be taken back, so it is tried on a thread that then ends. */
bool region_filter_is_possible(void)
{
    enum { PATIENCE_MS = 1000 };
    int result;
    pthread_join(thread_start(filter_own_thread, &result), NULL);
    if (result < 0) {
        errno = -result;
        return false;
    }
    struct seccomp_notif_resp answer = {.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    bool can_continue = ioctl(result, SECCOMP_IOCTL_NOTIF_SEND, &answer) != 0 && errno == ENOENT;
    bool is_possible = can_continue && poll(&(struct pollfd){result, 0, 0}, 1, PATIENCE_MS) == 1;
    close(result);
    errno = ENOSYS;
    return is_possible;
}

bool region_listener_receive(struct region_listener *listener)
{
    memset(listener->call, 0, sizeof(*listener->call));
    return ioctl(listener->fd, SECCOMP_IOCTL_NOTIF_RECV, listener->call) == 0;
}

void region_listener_answer(struct region_listener *listener, bool was_heard)
{
    bool is_done = was_heard && (uint32_t)listener->call->data.args[0] == SONDE_REGION_PRCTL;
    struct seccomp_notif_resp answer = {.id = listener->call->id,
                                        .flags = is_done ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    ioctl(listener->fd, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

static void supervise(void *context, int lifeline)
{
    struct region_listener *listener = context;
    (void)!read(lifeline, &(char){0}, 1);
    region_listener_answer(listener, false);
    for (struct pollfd wanted = {listener->fd, POLLIN, 0};
         poll(&wanted, 1, -1) < 0 || !(wanted.revents & (POLLHUP | POLLNVAL));)
        if (wanted.revents & POLLIN && region_listener_receive(listener))
            region_listener_answer(listener, false);
}

struct error *region_listener_open(struct region_listener *listener, int fd)
{
    listener->fd = fd;
    ioctl(fd, LISTENER_SET_FLAGS, LISTENER_SYNC_WAKE_UP);
    void *shared = mmap(NULL, sizeof(*listener->call), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    listener->call = checked(shared == MAP_FAILED ? NULL : shared);
    return helper_process_start(&listener->supervisor,
                                &(struct helper_job){"region-keeper", supervise, listener,
                                                     .kept_fds = {&(uint32_t){fd}, 1, 1}});
}

void region_listener_hand_over(struct region_listener *listener)
{
    close_cleanup(&listener->supervisor.socket);
}

void region_listener_cleanup(struct region_listener *listener)
{
    region_listener_hand_over(listener);
    struct pollfd wanted = {listener->fd, 0, 0};
    if (listener->supervisor.pid > 0 && poll(&wanted, 1, 0) == 1 && wanted.revents & POLLHUP) {
        kill(listener->supervisor.pid, SIGKILL);
        helper_process_finish(&listener->supervisor);
    }
    close_cleanup(&listener->fd);
    if (listener->call)
        munmap(listener->call, sizeof(*listener->call));
}
