#include "record/tracer/trace_conflicts.h"

#include "base/intern.h"
#include "base/text.h"
#include "object/elf/elf_file.h"
#include "os/clock.h"
#include "os/file.h"
#include "record/tasks/running.h"
#include "record/tasks/task_memory.h"

#include <errno.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

/* How many calls are looked at. Each costs about as much as a sample. */
enum { CALLS_OF_CHILD = 16, CALLS_OF_PARENT = 6, CALLS_OF_TRACER = 20000 };

/* Before Go 1.26, the section with the functions' names depends on how the program was linked. */
static bool go_may_trace(const struct elf_file *file)
{
    static const char *const homes[] = {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"};
    for (size_t i = 0; i < ARRAY_SIZE(homes); i++)
        if (elf_file_has_text(file, homes[i], "syscall.Ptrace") ||
            elf_file_has_text(file, homes[i], "unix.Ptrace"))
            return true;
    return false;
}

static enum tracing_sign sign_of_file(const char *path)
{
    OWNED(elf_file_close) struct elf_file *file = NULL;
    if (!succeeded(elf_file_open(path, &file)))
        return MAY_NOT_TRACE;
    if (elf_file_has_text(file, ".dynstr", "libasan.so") ||
        elf_file_has_text(file, ".dynstr", "liblsan.so") ||
        elf_file_has_text(file, ".dynstr", "libclang_rt.asan") ||
        elf_file_has_text(file, ".rodata", "LeakSanitizer does not work under ptrace"))
        return MAY_CHECK_LEAKS;
    bool traces = file->is_go ? go_may_trace(file) : elf_file_links_function(file, "ptrace");
    return traces ? MAY_TRACE_OTHERS : MAY_NOT_TRACE;
}

static enum tracing_sign sign_of_process(struct conflict_finder *finder, int32_t tid)
{
    OWNED(free) char *program = xformat("/proc/%d/exe", tid);
    OWNED(free) char *path = xformat("/proc/%d/environ", tid);
    struct stat file;
    OWNED(vector) byte_vector variables = {0};
    if (stat(program, &file) != 0 || !succeeded(file_read(path, &variables)))
        return MAY_NOT_TRACE;
    uint64_t identity[] = {file.st_dev, file.st_ino, timespec_ns(file.st_ctim)};
    uint32_t *known = map_slot(&finder->signs, hash_bytes(identity, sizeof(identity)));
    *known = *known ?: sign_of_file(program) + 1;
    bool checks_leaks = *known - 1 == MAY_CHECK_LEAKS, is_switched_off = false;
    for (const char *at = (char *)variables.items; at < (char *)variables.items + variables.count;
         at += strlen(at) + 1) {
        checks_leaks |=
            text_starts(at, "LD_PRELOAD=") && (strstr(at, "asan") || strstr(at, "lsan"));
        is_switched_off |= (text_starts(at, "ASAN_OPTIONS=") || text_starts(at, "LSAN_OPTIONS=")) &&
                           strstr(at, "detect_leaks=0") && !strstr(at, "detect_leaks=1");
    }
    if (checks_leaks && !is_switched_off)
        return MAY_CHECK_LEAKS;
    return *known - 1 == MAY_TRACE_OTHERS ? MAY_TRACE_OTHERS : MAY_NOT_TRACE;
}

/* LeakSanitizer starts to trace at the program's exit, or whenever it is asked to. */
static void watch(struct tracee *tracee, uint64_t calls_without_sign)
{
    struct conflict_watch *own = &tracee->conflicts;
    own->calls_left = own->sign == MAY_CHECK_LEAKS    ? UINT64_MAX
                      : own->sign == MAY_TRACE_OTHERS ? CALLS_OF_TRACER
                                                      : calls_without_sign;
}

void conflicts_watch_seized(struct conflict_finder *finder, struct tracee *tracee, bool is_running)
{
    enum { CALLS_TO_SEARCH_PATH = 200 };
    tracee->conflicts.sign = is_running ? sign_of_process(finder, tracee->tid) : MAY_NOT_TRACE;
    watch(tracee, is_running ? 0 : CALLS_TO_SEARCH_PATH);
}

void conflicts_watch_child(struct tracee *creator, struct tracee *child)
{
    bool is_thread = child->pid == creator->pid;
    child->conflicts.sign = creator->conflicts.sign;
    watch(child, is_thread ? 0 : CALLS_OF_CHILD);
    if (!is_thread)
        watch(creator, CALLS_OF_PARENT);
}

static bool has_capability(int32_t tid, int capability)
{
    return task_status_number(tid, "CapEff", 16) >> capability & 1;
}

/* The kernel grants privileges under ptrace only if the tracer could have traced the result. */
static bool loses_privileges(int32_t tid, const char *program)
{
    struct stat file;
    struct statvfs mount;
    if (stat(program, &file) != 0)
        return false;
    bool changes_user = file.st_mode & S_ISUID && file.st_uid != task_effective_id(tid, "Uid");
    bool changes_group = (file.st_mode & (S_ISGID | S_IXGRP)) == (S_ISGID | S_IXGRP) &&
                         file.st_gid != task_effective_id(tid, "Gid");
    bool adds_capabilities =
        getxattr(program, "security.capability", NULL, 0) > 0 && task_effective_id(tid, "Uid");
    return (changes_user || changes_group || adds_capabilities) &&
           !has_capability(getpid(), CAP_SYS_PTRACE) &&
           !task_status_number(tid, "NoNewPrivs", 10) && statvfs(program, &mount) == 0 &&
           !(mount.f_flag & ST_NOSUID);
}

static char *program_of(const struct tracee *tracee)
{
    return xformat("/proc/%d/exe", tracee->tid);
}

/* The kernel closes the memory and the /proc files of a program that its user cannot read. */
static bool is_closed(const char *program)
{
    return geteuid() && access(program, F_OK) != 0;
}

void conflicts_watch_exec(struct conflict_finder *finder, struct tracee *tracee)
{
    OWNED(free) char *program = program_of(tracee);
    tracee->conflicts = (struct conflict_watch){.sign = sign_of_process(finder, tracee->tid)};
    watch(tracee, 0);
    struct thread_registers registers;
    if ((loses_privileges(tracee->tid, program) || is_closed(program)) &&
        tracee_get_registers(tracee, &registers))
        tracee->conflicts.first_sp = registers.sp;
}

/* The path at `address`, as this process can open it. */
static char *path_in_tracee(const struct tracee *tracee, uint64_t address)
{
    char path[PATH_MAX] = "";
    task_read_memory(tracee->tid, address, path, sizeof(path) - 1);
    return xformat("/proc/%d/%s%s", tracee->tid, *path == '/' ? "root" : "cwd/", path);
}

struct conflict conflict_of_call(struct conflict_finder *finder, struct tracee *tracee,
                                 const struct thread_registers *call)
{
    const uint64_t *arguments = call->arguments;
    tracee->conflicts.calls_left--;
    finder->slow_calls += tracee->conflicts.sign == MAY_CHECK_LEAKS;
    if (call->call == SYS_clone && arguments[0] & CLONE_UNTRACED)
        return (struct conflict){.reason = "to trace itself as LeakSanitizer does"};
    if (call->call == SYS_execve) {
        /* Afterwards is too late for a program that this user cannot read. */
        OWNED(free) char *program = path_in_tracee(tracee, arguments[0]);
        if (loses_privileges(tracee->tid, program))
            return (struct conflict){"to gain privileges", .program = xstrdup(path_base(program))};
    }
    if (call->call != SYS_ptrace)
        return (struct conflict){0};
    if (arguments[0] == PTRACE_TRACEME)
        return (struct conflict){.reason = "to be traced by its parent"};
    if (arguments[0] != PTRACE_ATTACH && arguments[0] != PTRACE_SEIZE)
        return (struct conflict){0};
    tracee->conflicts.sign = MAX(tracee->conflicts.sign, MAY_TRACE_OTHERS);
    watch(tracee, 0);
    return (struct conflict){(int32_t)arguments[1] > 0 ? "to be traced by another" : NULL,
                             .pid = (int32_t)arguments[1]};
}

/* The address of the path that the exec was given. */
static uint64_t find_exec_path(const struct tracee *tracee, bool is_32bit, uint64_t auxiliary)
{
    uint64_t entry[2] = {AT_IGNORE};
    while (entry[0] != AT_EXECFN && tracee_read_words(tracee, is_32bit, auxiliary, entry, 2) &&
           entry[0] != AT_NULL)
        auxiliary += 2 * word_size(is_32bit);
    return entry[1];
}

static bool is_program(const struct tracee *tracee, const char *path)
{
    OWNED(free) char *running = program_of(tracee);
    struct stat a, b;
    return stat(path, &a) == 0 && stat(running, &b) == 0 && is_same_inode(&a, &b);
}

/* The kernel puts an interpreter, and perhaps one option, before a script. 0 if it is none. */
static uint64_t find_script_arguments(const struct tracee *tracee, bool is_32bit,
                                      uint64_t arguments, const char *script)
{
    uint64_t words[3] = {0};
    tracee_read_words(tracee, is_32bit, arguments, words, ARRAY_SIZE(words));
    for (size_t i = 1; i < ARRAY_SIZE(words) && words[i]; i++) {
        OWNED(free) char *argument = path_in_tracee(tracee, words[i]);
        if (text_equal(argument, script))
            return arguments + i * word_size(is_32bit);
    }
    return 0;
}

/* For a program that was started by descriptor, or whose path has gone. */
static uint64_t place_real_path(const struct tracee *tracee, struct thread_registers *call)
{
    uint64_t words[PATH_MAX / sizeof(uint64_t)] = {0};
    char *path = (char *)words;
    OWNED(free) char *running = program_of(tracee);
    (void)!readlink(running, path, sizeof(words) - 1);
    OWNED(free) char *from_here = xformat("/proc/%d/root%s", tracee->tid, path);
    if (!is_program(tracee, from_here))
        snprintf(path, sizeof(words), "/proc/self/exe");
    return tracee_place_words(tracee, call, false, words, strlen(path) / sizeof(*words) + 1);
}

/* A new stack has the number of arguments, then those, the variables and the auxiliary vector. */
static void exec_again(struct tracee *tracee, struct thread_registers *call)
{
    uint64_t first_sp = tracee->conflicts.first_sp, word = 0, size = word_size(call->is_32bit);
    if (!tracee_read_words(tracee, call->is_32bit, first_sp, &word, 1))
        return;
    uint64_t variables = first_sp + (word + 2) * size, after = variables;
    /* The loader may have taken variables out, which leaves more than one NULL. */
    while (tracee_read_words(tracee, call->is_32bit, after, &word, 1) && word)
        after += size;
    while (tracee_read_words(tracee, call->is_32bit, after, &word, 1) && !word)
        after += size;
    uint64_t path = find_exec_path(tracee, call->is_32bit, after), arguments = first_sp + size;
    OWNED(free) char *named = path_in_tracee(tracee, path);
    if (!is_program(tracee, named)) {
        uint64_t of_script = find_script_arguments(tracee, call->is_32bit, arguments, named);
        arguments = of_script ?: arguments;
        path = of_script ? path : place_real_path(tracee, call);
    }
    call->arguments[0] = path;
    call->arguments[1] = arguments;
    call->arguments[2] = variables;
    tracee_replace_call(tracee, call, SYS_execve);
}

/* Its path and arguments lie in its memory. The second exec closes that again. */
static void open_memory(struct tracee *tracee, struct thread_registers *call)
{
    tracee->conflicts.first_call = call->all;
    tracee->conflicts.stage = OPENING_MEMORY;
    call->arguments[0] = PR_SET_DUMPABLE;
    call->arguments[1] = 1;
    tracee_replace_call(tracee, call, SYS_prctl);
}

const char *conflict_step_to_exec(struct tracee *tracee, struct thread_registers *call)
{
    struct conflict_watch *own = &tracee->conflicts;
    if (own->stage == OPENING_MEMORY) {
        tracee_repeat_call(tracee, &own->first_call);
        own->stage = HAS_OPENED_MEMORY;
        return NULL;
    }
    if (call->result != -ENOSYS) /* the end of the exec */
        return NULL;
    OWNED(free) char *program = program_of(tracee);
    if (own->stage == AT_FIRST_CALL && is_closed(program) &&
        !task_status_number(tracee->tid, "NoNewPrivs", 10)) {
        open_memory(tracee, call);
        return NULL;
    }
    exec_again(tracee, call);
    return loses_privileges(tracee->tid, program) ? "to gain privileges" : "which cannot be read";
}

void conflict_finder_cleanup(struct conflict_finder *finder)
{
    map_cleanup(&finder->signs);
}
