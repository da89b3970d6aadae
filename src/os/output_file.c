#include "os/output_file.h"

#include "base/text.h"
#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

static bool find_sudo_user(uint64_t *uid, uint64_t *gid)
{
    return geteuid() == 0 && text_to_u64(getenv("SUDO_UID") ?: "", uid) &&
           text_to_u64(getenv("SUDO_GID") ?: "", gid);
}

static void give_to_sudo_user(int fd)
{
    uint64_t uid, gid;
    if (find_sudo_user(&uid, &gid))
        (void)!fchown(fd, (uid_t)uid, (gid_t)gid);
}

/* These may lead to a regular file, which is still to be written where it is. */
static bool names_a_descriptor(const char *path)
{
    return text_starts(path, "/dev/std") || text_starts(path, "/dev/fd/") ||
           text_starts(path, "/proc/");
}

bool is_own_or_root(uid_t owner)
{
    uint64_t uid, gid;
    return owner == 0 || owner == geteuid() || (find_sudo_user(&uid, &gid) && owner == uid);
}

static bool is_own_link(const char *path)
{
    struct stat link;
    return lstat(path, &link) == 0 && S_ISLNK(link.st_mode) &&
           (is_own_or_root(link.st_uid) || names_a_descriptor(path));
}

struct error *output_open_in_place(const char *path, int flags, mode_t mode, int *fd)
{
    flags |= O_CREAT | O_NOCTTY | O_CLOEXEC;
    *fd = open(path, flags | O_EXCL, mode);
    if (*fd >= 0)
        give_to_sudo_user(*fd);
    else if (errno == EEXIST)
        *fd = open(path, flags | (is_own_link(path) ? 0 : O_NOFOLLOW), mode);
    if (*fd < 0 && errno == ELOOP && !is_own_link(path))
        return error_new(ERROR_UNSUPPORTED, "cannot write %s: it is another user's link", path);
    return *fd < 0 ? error_errno("cannot write %s", path) : NULL;
}

/* A file without a name leaves nothing behind, however the process ends. */
static bool open_unnamed(struct output_file *file)
{
    OWNED(free) char *folder = path_directory(file->path);
    OWNED(close) int fd = open(*folder ? folder : "/", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    OWNED(free) char *link = xformat("/proc/self/fd/%d", fd);
    if (access(link, F_OK) != 0)
        return false;
    file->fd = TAKE_FD(fd);
    file->temporary = TAKE(link);
    return file->is_unnamed = true;
}

struct error *output_file_create(struct output_file *file, const char *path)
{
    file->path = xstrdup(path);
    if (!open_unnamed(file)) {
        OWNED(free) char *temporary = xformat("%s.XXXXXX", path);
        file->fd = mkostemp(temporary, O_CLOEXEC);
        if (file->fd < 0)
            return error_errno("cannot create %s", path);
        file->temporary = TAKE(temporary);
    }
    if (!file->is_private)
        give_to_sudo_user(file->fd);
    return NULL;
}

struct error *output_file_open(struct output_file *file, const char *path)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (!exists && errno == ENAMETOOLONG)
        return error_errno("cannot create %s", path);
    if (!exists || (S_ISREG(status.st_mode) && !names_a_descriptor(path)))
        return output_file_create(file, path);
    file->path = xstrdup(path);
    file->is_in_place = true;
    return output_open_in_place(path, O_WRONLY | O_TRUNC, 0600, &file->fd);
}

void output_file_adopt(struct output_file *file, const char *path, int unnamed)
{
    file->path = xstrdup(path);
    file->fd = fcntl(unnamed, F_DUPFD_CLOEXEC, 0);
    file->temporary = xformat("/proc/self/fd/%d", file->fd);
    file->is_unnamed = true;
}

/* Only rename can replace a file in one step, and it takes a name. */
static bool give_temporary_name(struct output_file *file)
{
    OWNED(free) char *folder = path_directory(file->path);
    OWNED(free) char *name = xformat("%s/sonde.%08" PRIx32, folder, arc4random());
    if (linkat(AT_FDCWD, file->temporary, AT_FDCWD, name, AT_SYMLINK_FOLLOW) != 0)
        return false;
    replace_string(&file->temporary, TAKE(name));
    file->is_unnamed = false;
    return true;
}

struct error *output_file_publish(struct output_file *file)
{
    if (!file->temporary)
        return NULL;
    if ((file->is_unnamed && !give_temporary_name(file)) ||
        rename(file->temporary, file->path) != 0)
        return error_errno("cannot create %s", file->path);
    replace_string(&file->temporary, NULL);
    return NULL;
}

/* The kernel follows renames only for a descriptor that was opened by a name. */
static void reopen_by_name(struct output_file *file)
{
    OWNED(close) int named = open(file->temporary, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    struct stat old, new;
    if (named >= 0 && fstat(file->fd, &old) == 0 && fstat(named, &new) == 0 &&
        is_same_inode(&old, &new))
        dup3(named, file->fd, O_CLOEXEC);
}

static bool rename_unless_taken(const char *from, const char *to)
{
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0)
        return true;
    if (errno != EINVAL && errno != ENOSYS)
        return false;
    /* NFS lacks that flag, and other file systems lack links too. */
    if (link(from, to) == 0)
        return unlink(from), true;
    if (errno != EEXIST && access(to, F_OK) != 0)
        return rename(from, to) == 0;
    errno = EEXIST;
    return false;
}

bool output_file_claim(struct output_file *file, const char *path)
{
    if (file->is_unnamed) {
        if (!give_temporary_name(file))
            return false;
        reopen_by_name(file);
    }
    flock(file->fd, LOCK_EX | LOCK_NB);
    if (!rename_unless_taken(file->temporary ?: file->path, path))
        return false;
    replace_string(&file->temporary, NULL);
    replace_string(&file->path, xstrdup(path));
    return true;
}

struct error *stream_flush(FILE *stream, const char *name)
{
    errno = 0;
    if (fflush(stream) == 0 && !ferror(stream))
        return NULL;
    /* stdio forgets why an earlier write failed. A further byte fails in the same way. */
    if (!errno)
        (void)!write(fileno(stream), "\n", 1);
    bool is_closed = errno == EPIPE;
    errno = errno ?: EIO;
    struct error *error = error_errno("cannot write %s", name);
    error->kind = is_closed ? ERROR_CLOSED_PIPE : error->kind;
    return error;
}

void output_file_cleanup(struct output_file *file)
{
    if (file->temporary && !file->is_unnamed)
        unlink(file->temporary);
    file->is_unnamed = file->is_in_place = false;
    replace_string(&file->temporary, NULL);
    replace_string(&file->path, NULL);
    close_cleanup(&file->fd);
}

struct error *make_directories(const char *path)
{
    OWNED(free) char *partial = xformat("%s/", path);
    for (char *slash = partial; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(partial, 0700) != 0 && errno != EEXIST)
            return error_errno("cannot create %s", partial);
    }
    return NULL;
}
