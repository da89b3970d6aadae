#include "record/tasks/target_ends.h"

#include "base/cleanup.h"
#include "record/tasks/running.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* The first version of the kernel's struct pidfd_info, which Debian 12's headers lack. */
struct exit_info {
    uint64_t mask, cgroup;
    uint32_t ids[11];
    int32_t wait_status;
};

#define GET_EXIT_INFO _IOWR(0xff, 11, struct exit_info)
enum { HAS_EXIT_INFO = 1 << 3, PIDFD_OF_THREAD = O_EXCL };

static void watch(struct target_ends *ends, int id, bool is_thread)
{
    int pidfd = (int)syscall(SYS_pidfd_open, id, is_thread ? PIDFD_OF_THREAD : 0);
    vector_push(&ends->targets, {id, is_thread, pidfd});
}

void target_ends_watch(struct target_ends *ends, const struct targets *targets)
{
    vector_each(pid, &targets->pids)
        watch(ends, thread_process((int)*pid), false);
    vector_each(tid, &targets->tids)
        watch(ends, (int)*tid, true);
}

/* A zombie shows it in /proc. Once it has been reaped, its pidfd does, since Linux 6.15. */
static bool find_wait_status(const struct watched_target *target, int *status)
{
    struct task_stat stat = target->is_thread ? thread_stat(target->id) : process_stat(target->id);
    struct exit_info info = {.mask = HAS_EXIT_INFO};
    if (ioctl(target->pidfd, GET_EXIT_INFO, &info) == 0 && info.mask & HAS_EXIT_INFO) {
        *status = info.wait_status;
        return true;
    }
    *status = stat.wait_status;
    return stat.state && !task_lives(stat);
}

struct run_end target_ends_read(const struct target_ends *ends)
{
    struct run_end all = {.kind = END_TARGET_EXIT};
    vector_each(target, &ends->targets) {
        int status;
        if (!find_wait_status(target, &status)) {
            all.kind = all.kind == END_TARGET_EXIT ? END_TARGETS_GONE : all.kind;
        } else if (status) {
            all = WIFSIGNALED(status)
                      ? (struct run_end){END_TARGET_SIGNAL, .number = WTERMSIG(status)}
                      : (struct run_end){END_TARGET_EXIT, .number = WEXITSTATUS(status)};
            if (run_end_is_failure(all))
                break;
        }
    }
    return all;
}

void target_ends_cleanup(struct target_ends *ends)
{
    vector_each(target, &ends->targets)
        close_cleanup(&target->pidfd);
    vector_free(&ends->targets);
}
