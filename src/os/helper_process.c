#include "os/helper_process.h"

#include "os/file.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

static u32_vector helpers; /* for the main thread */

static int compare_fds(const void *a, const void *b)
{
    return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

static void close_all_but(u32_vector *kept)
{
    vector_sort(kept, compare_fds);
    int next = 0;
    vector_each(fd, kept) {
        while (next < (int)*fd)
            close(next++);
        next = (int)*fd + 1;
    }
    closefrom(next);
}

static void take_name(const struct helper_job *job)
{
    OWNED(vector) byte_vector words = {0};
    char *line = program_invocation_name;
    error_free(file_read("/proc/self/cmdline", &words));
    size_t room = job->kept_words ? (size_t)(job->kept_words - line) : words.count;
    room = MIN(room, words.count);
    memset(line, 0, room);
    snprintf(line, room, "%s", job->name);
    prctl(PR_SET_NAME, job->name);
}

static _Noreturn void become_helper(const struct helper_job *job, int socket)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    if (!job->stays_in_group)
        setsid();
    take_name(job);
    (void)!chdir("/");
    u32_vector kept = {0};
    vector_append(&kept, job->kept_fds.items, job->kept_fds.count);
    vector_push(&kept, (uint32_t)socket);
    close_all_but(&kept);
    job->run(job->context, socket);
    _exit(0);
}

struct error *helper_process_start(struct helper_process *helper, const struct helper_job *job)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return error_errno("cannot start the %s process", job->name);
    OWNED(close) int near_end = ends[0], far_end = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return error_errno("cannot start the %s process", job->name);
    if (pid == 0)
        become_helper(job, far_end);
    vector_push(&helpers, (uint32_t)pid);
    *helper = (struct helper_process){pid, TAKE_FD(near_end)};
    return NULL;
}

bool is_helper_process(pid_t pid)
{
    return vector_has(&helpers, (uint32_t)pid);
}

void helper_process_finish(struct helper_process *helper)
{
    /* Unlike close, this is felt even if a program that has yet to exec holds a copy. */
    shutdown(helper->socket, SHUT_RDWR);
    close_cleanup(&helper->socket);
    if (helper->pid > 0)
        TEMP_FAILURE_RETRY(waitpid(helper->pid, NULL, 0));
    vector_each(pid, &helpers)
        if (*pid == (uint32_t)helper->pid)
            *pid = helpers.items[--helpers.count];
    helper->pid = 0;
}
