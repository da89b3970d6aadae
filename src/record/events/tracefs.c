#include "record/events/tracefs.h"

#include "os/file.h"

#include <fnmatch.h>
#include <stdio.h>
#include <sys/mount.h>

static int mount_detached(void)
{
    OWNED(close) int context = fsopen("tracefs", FSOPEN_CLOEXEC);
    if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) != 0)
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC, 0);
}

static bool has_events(const char *root)
{
    OWNED(free) char *events = xformat("%s/events", root);
    return access(events, R_OK | X_OK) == 0;
}

struct error *tracefs_root(const char **root)
{
    static const char *found;
    static char detached[32];
    const char *places[] = {getenv("TRACEFS_PATH"), "/sys/kernel/tracing",
                            "/sys/kernel/debug/tracing"};
    for (size_t i = 0; !found && i < ARRAY_SIZE(places); i++)
        if (places[i] && has_events(places[i]))
            found = places[i];
    int mount = found ? -1 : mount_detached();
    if (mount >= 0) {
        snprintf(detached, sizeof(detached), "/proc/self/fd/%d", mount);
        found = detached;
    }
    *root = found;
    if (found)
        return NULL;
    return error_new(ERROR_SYSTEM, "tracepoints and probes need /sys/kernel/tracing, which %s",
                     geteuid() ? "this user cannot read; use sudo"
                               : "is not mounted; run `mount -t tracefs none /sys/kernel/tracing`");
}

static void match_folder(const char *folder, const char *glob, string_vector *matches)
{
    OWNED(strings) string_vector names = {0};
    if (strpbrk(glob, "*?["))
        directory_list(folder, &names);
    else if (!strchr(glob, '/'))
        vector_push(&names, xstrdup(glob));
    vector_each(name, &names)
        if (fnmatch(glob, *name, 0) == 0)
            vector_push(matches, TAKE(*name));
}

struct error *tracefs_match(const char *system_glob, const char *name_glob, string_vector *names)
{
    const char *root;
    TRY(tracefs_root(&root));
    OWNED(free) char *events = xformat("%s/events", root);
    OWNED(strings) string_vector systems = {0};
    match_folder(events, system_glob, &systems);
    vector_each(system, &systems) {
        OWNED(free) char *folder = xformat("%s/%s", events, *system);
        OWNED(strings) string_vector found = {0};
        match_folder(folder, name_glob, &found);
        vector_each(name, &found) {
            OWNED(free) char *id = xformat("%s/%s/id", folder, *name);
            if (access(id, F_OK) == 0)
                vector_push(names, xformat("%s:%s", *system, *name));
        }
    }
    return NULL;
}

struct error *tracefs_identify(const char *tracepoint, struct perf_event_attr *attr)
{
    const char *root;
    TRY(tracefs_root(&root));
    OWNED(free) char *path = xformat("%s/events/%s/id", root, tracepoint);
    long id = file_number(path, -1);
    if (id < 0)
        return error_new(ERROR_SYSTEM, "cannot read the id of the tracepoint %s; use sudo",
                         tracepoint);
    attr->type = PERF_TYPE_TRACEPOINT;
    attr->config = (uint64_t)id;
    return NULL;
}
