#include "profile/input/waiter.h"

#include <fnmatch.h>

static bool matches_any(const char *const *patterns, const char *text)
{
    while (*patterns && fnmatch(*patterns, text, 0) != 0)
        patterns++;
    return *patterns;
}

static const char *const runtime_objects[] = {
    "libc.so*",
    "libc-[0-9]*",
    "libc.musl-*",
    "ld-*.so*",
    "libpthread[.-]*",
    "librt[.-]*",
    "libstdc++.*",
    "libc++.*",
    "libc++abi.*",
    "libgcc_s.*",
    "libgomp[.-]*",
    "libomp.*",
    "libstd-*.so",
    "libjvm.so",
    "libpython[0-9]*",
    "python[0-9]*",
    "*.cpython-*-linux-*.so",
    "libruby*",
    NULL,
};

/* Runtimes that are linked into the program: C++'s templates, and Rust's and Go's libraries. */
static const char *const runtime_functions[] = {
    "__*",        "_IO_*",     "std::*",    "core::*",
    "<std::*",    "<core::*",  "runtime.*", "runtime/internal/*",
    "internal/*", "syscall.*", "sync.*",    "time.Sleep",
    "*@plt",      NULL,
};

/* What a static program has of the C library. */
static const char *const waiting_calls[] = {
    "accept",       "accept4",      "clock_nanosleep",
    "close",        "cnd_*wait",    "connect",
    "epoll_*wait*", "fcntl",        "fdatasync",
    "fflush",       "fgets",        "flock",
    "fread",        "fsync",        "futex_*wait*",
    "fwrite",       "getc",         "getchar",
    "getline",      "getdelim",     "mtx_*lock",
    "nanosleep",    "open",         "open64",
    "openat",       "pause",        "poll",
    "ppoll",        "pread",        "pread64",
    "pselect",      "pthread_*",    "pwrite",
    "pwrite64",     "read",         "readv",
    "recv",         "recvfrom",     "recvmsg",
    "sched_yield",  "select",       "sem_*wait",
    "send",         "sendmsg",      "sendto",
    "sigsuspend",   "sigtimedwait", "sigwait",
    "sleep",        "syscall",      "system",
    "thrd_*",       "usleep",       "wait",
    "wait4",        "waitid",       "waitpid",
    "write",        "writev",       NULL,
};

bool waits_for_its_caller(const struct module *module, const struct symbol *symbol)
{
    if (!module || module_in_kernel(module) || module_is_vdso(module))
        return true;
    if (!module_is_file(module))
        return !module_is_jit(module);
    return matches_any(runtime_objects, module->name) ||
           matches_any(runtime_functions, symbol->name) || matches_any(waiting_calls, symbol->name);
}
