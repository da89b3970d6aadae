#include "record/workload/witness.h"

#include "base/notes.h"
#include "base/text.h"
#include "os/file.h"
#include "os/parallel.h"
#include "record/tasks/running.h"
#include "record/tasks/task_memory.h"

#include <ctype.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#define WITNESS_NAME "witness"
enum { LOOK_INTERVAL_MS = 20 };
/* Beside the numbers of signals, the witness is told these. */
enum { SONDE_STOPS = -1, SONDE_GOES_ON = -2 };

struct witnessed {
    pid_t program;
    char **command;
    int until_exec; /* the end of a pipe, which Sonde waits to see closed */
};

/* Someone may continue the program alone, and Sonde must not sleep through its work. */
static void wake_sonde_with(pid_t program)
{
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, LOOK_INTERVAL_MS) == 0)
        if (tolower(thread_stat(program).state) != 't' && thread_stat(getppid()).state == 'T')
            kill(getppid(), SIGCONT);
}

void witness_main(const char *program)
{
    prctl(PR_SET_NAME, WITNESS_NAME);
    for (int signal; recv(STDIN_FILENO, &signal, sizeof(signal), 0) > 0;) {
        if (signal > 0)
            send(STDIN_FILENO, &(bool){signal_take_pending(signal)}, sizeof(bool), MSG_NOSIGNAL);
        else if (signal == SONDE_STOPS)
            wake_sonde_with((pid_t)strtol(program, NULL, 10));
    }
    _exit(0);
}

static void add_folder(void *folders, struct mapping_record *mapping)
{
    OWNED(free) char *folder = path_directory(mapping->path);
    if (mapping->is_code && mapping->inode.number)
        note_add(folders, "%s", folder);
}

/* The only variable that it gets. Ours are the program's, and may preload libraries. */
static char *library_path(void)
{
    OWNED(strings) string_vector folders = {0};
    error_free(task_mappings(getpid(), getpid(), add_folder, &folders));
    OWNED(free) char *list = text_join(&folders, ":");
    return xformat("LD_LIBRARY_PATH=%s", list);
}

/*
 * pidof and killall find processes by their executable, and a signal to both Sonde and the witness
 * would be taken for the group's. A program that the loader starts has the loader as its
 * executable.
 */
static void exec_by_loader(const char *program, char **command)
{
    Dl_info loader;
    void *base;
    memcpy(&base, &(uintptr_t){getauxval(AT_BASE)}, sizeof(base));
    int self = open("/proc/self/exe", O_RDONLY);
    if (self < 0 || !dladdr(base, &loader))
        return;
    OWNED(strings) string_vector words = {0};
    vector_push(&words, xstrdup(WITNESS_NAME));
    vector_push(&words, xformat("/proc/self/fd/%d", self));
    vector_push(&words, xstrdup(WITNESS_FLAG));
    vector_push(&words, xstrdup(program));
    for (char **word = command; *word; word++)
        vector_push(&words, xstrdup(*word));
    vector_push(&words, NULL);
    OWNED(free) char *libraries = library_path();
    execve(loader.dli_fname, words.items, (char *[]){libraries, NULL});
}

static void become_witness(void *context, int socket)
{
    const struct witnessed *witnessed = context;
    OWNED(free) char *program = xformat("%d", witnessed->program);
    dup2(socket, STDIN_FILENO);
    fcntl(STDIN_FILENO, F_SETFD, 0);
    exec_by_loader(program, witnessed->command);
    close(witnessed->until_exec);
    witness_main(program);
}

struct error *witness_start(struct helper_process *witness, pid_t program, char **command)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_errno("cannot start the " WITNESS_NAME " process");
    /* With the program's words, `pkill -f` finds the witness when it finds the program. */
    struct error *error = helper_process_start(
        witness, &(struct helper_job){
                     WITNESS_NAME, become_witness, &(struct witnessed){program, command, ends[1]},
                     .kept_words = command[0], .kept_fds = {&(uint32_t){(uint32_t)ends[1]}, 1, 1},
                     .stays_in_group = true});
    close(ends[1]);
    (void)!read(ends[0], &(char){0}, 1);
    close(ends[0]);
    return error;
}

bool witness_has(const struct helper_process *witness, int signal)
{
    bool has_it = false;
    if (send(witness->socket, &signal, sizeof(signal), MSG_NOSIGNAL) > 0)
        recv(witness->socket, &has_it, sizeof(has_it), 0);
    return has_it;
}

void witness_note_stop(const struct helper_process *witness, bool is_stopping)
{
    send(witness->socket, &(int){is_stopping ? SONDE_STOPS : SONDE_GOES_ON}, sizeof(int),
         MSG_NOSIGNAL);
}

/* It may have been stopped with its group, and never continued. */
void witness_end(struct helper_process *witness)
{
    if (witness->pid > 0)
        kill(witness->pid, SIGKILL);
}
