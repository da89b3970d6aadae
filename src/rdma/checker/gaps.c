#include "rdma/checker/gaps.h"

#include "base/notes.h"
#include "object/elf/elf_file.h"
#include "os/file.h"
#include "rdma/checker/session.h"
#include "rdma/shared/environment.h"

#include <errno.h>

static void add_gap(struct verbs_summary *summary, const struct shared_state *shared,
                    const char *what)
{
    OWNED(free) char *program = shared_text(shared->program);
    vector_push(&summary->unchecked,
                xformat("%s (pid %d) %s", program ?: "a program", shared->pid, what));
}

void gaps_collect(struct verbs_summary *summary, const struct shared_state *shared, bool is_live)
{
    for (size_t i = 0; i < BYPASS_REASONS && *shared->bypasses[i]; i++) {
        OWNED(free) char *reason = shared_text(shared->bypasses[i]);
        add_gap(summary, shared, reason);
    }
    if (shared->is_full)
        add_gap(summary, shared, "outgrew the checker's tables or the room in /dev/shm");
    if (is_live && shared->has_opened_device)
        add_gap(summary, shared, "is still running, and what it does from now on is not seen");
}

void gaps_add_failed_shared_state(struct verbs_summary *summary, const struct session *session)
{
    int failure = session->control->shared_failure;
    if (failure == EFBIG)
        note_add(&summary->unchecked,
                 "a process has a file-size limit (ulimit -f) below the %s that the checker's "
                 "sparse file needs",
                 text_of_size(sizeof(struct shared_state)).text);
    else if (failure)
        note_add(&summary->unchecked, "a process cannot write to %s: %s", session->folder,
                 strerror(failure));
}

static bool holds_text(const struct elf_file *file, const char *section, const char *text)
{
    struct bytes content = elf_file_content(file, section);
    return content.size && memmem(content.data, content.size, text, strlen(text));
}

/* Its messages survive stripping. The text is put together here, or Sonde itself would match. */
static bool contains_libibverbs(const struct elf_file *file)
{
    OWNED(free) char *message = xformat("%s: Warning: ", "libibverbs");
    return holds_text(file, ".rodata", message);
}

static bool is_set_user_id(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && status.st_mode & S_ISUID && status.st_uid != getuid();
}

static void check_program(struct verbs_summary *summary, const char *path,
                          bool has_lost_environment)
{
    OWNED(elf_file_close) struct elf_file *file = NULL;
    if (!succeeded(elf_file_open(path, &file)))
        return;
    bool needs_verbs =
        holds_text(file, ".dynstr", "libibverbs.so") || holds_text(file, ".dynstr", "librdmacm.so");
    if (contains_libibverbs(file))
        note_add(&summary->unchecked,
                 "%s is linked statically with libibverbs, so its calls cannot be seen; link it "
                 "with libibverbs.so",
                 path);
    else if (needs_verbs && is_set_user_id(path))
        note_add(&summary->unchecked, "%s is set-user-ID, so nothing can be loaded into it", path);
    else if (needs_verbs && has_lost_environment)
        note_add(&summary->unchecked,
                 "%s was started without the LD_PRELOAD or the " ENVIRONMENT_SESSION
                 " that Sonde had set",
                 path);
}

void gaps_check_started(struct verbs_summary *summary, const struct session *session,
                        struct intern_table *seen)
{
    OWNED(strings) string_vector names = {0};
    directory_list(session->folder, &names);
    vector_each(name, &names) {
        size_t known = seen->values.count;
        if (!text_starts(*name, STARTED_PREFIX) || intern_string(seen, *name) <= known)
            continue;
        OWNED(free) char *link = xformat("%s/%s", session->folder, *name);
        OWNED(free) char *path = realpath(link, NULL);
        if (path)
            check_program(summary, path, text_ends(*name, BARE_SUFFIX));
    }
}

static char *find_in_path(const char *program)
{
    OWNED(strings) string_vector folders = {0};
    if (!strchr(program, '/'))
        text_split(getenv("PATH") ?: "", ":", &folders);
    vector_each(folder, &folders) {
        OWNED(free) char *path = xformat("%s/%s", *folder, program);
        if (access(path, X_OK) == 0)
            return TAKE(path);
    }
    return xstrdup(program);
}

static bool is_static(const char *path)
{
    OWNED(elf_file_close) struct elf_file *file = NULL;
    if (!succeeded(elf_file_open(path, &file)))
        return false;
    vector_each(segment, &file->segments)
        if (segment->p_type == PT_INTERP)
            return false;
    return true;
}

void gaps_check_command(struct verbs_summary *summary, const char *program, bool has_seen_device)
{
    OWNED(free) char *path = find_in_path(program);
    check_program(summary, path, false);
    if (has_seen_device || summary->unchecked.count)
        return;
    if (is_set_user_id(path))
        note_add(&summary->unchecked, "%s is set-user-ID, so nothing can be loaded into it",
                 program);
    else if (is_static(path))
        note_add(&summary->unchecked, "%s is linked statically, so its calls cannot be seen",
                 program);
    else
        note_add(&summary->unchecked, "%s opened no RDMA device through libibverbs.so%s", program,
                 getenv(ENVIRONMENT_SOFT) || access("/dev/infiniband", F_OK) == 0
                     ? ""
                     : "; this machine has none, and --soft gives it one");
}
