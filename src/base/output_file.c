#include "base/output_file.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static void give_to_sudo_user(int fd)
{
    const char *uid = getenv("SUDO_UID"), *gid = getenv("SUDO_GID");
    if (geteuid() == 0 && uid && gid)
        (void)!fchown(fd, (uid_t)strtoul(uid, NULL, 10), (gid_t)strtoul(gid, NULL, 10));
}

struct error *output_file_open(struct output_file *file, const char *path)
{
    struct stat status;
    file->path = xstrdup(path);
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        file->fd = open(path, O_WRONLY | O_CLOEXEC);
        return file->fd < 0 ? error_errno("cannot write %s", path) : NULL;
    }
    OWNED(free) char *temporary = xformat("%s.XXXXXX", path);
    file->fd = mkostemp(temporary, O_CLOEXEC);
    if (file->fd < 0)
        return error_errno("cannot create %s", path);
    file->temporary = TAKE(temporary);
    give_to_sudo_user(file->fd);
    return NULL;
}

struct error *output_file_publish(struct output_file *file, enum old_file old)
{
    if (!file->temporary)
        return NULL;
    OWNED(free) char *kept = xformat("%s.old", file->path);
    if (old == KEEP_OLD && rename(file->path, kept) != 0 && errno != ENOENT)
        return error_errno("cannot keep the earlier %s as %s", file->path, kept);
    if (rename(file->temporary, file->path) != 0)
        return error_errno("cannot create %s", file->path);
    replace_string(&file->temporary, NULL);
    return NULL;
}

void output_file_cleanup(struct output_file *file)
{
    if (file->temporary)
        unlink(file->temporary);
    replace_string(&file->temporary, NULL);
    replace_string(&file->path, NULL);
    close_cleanup(&file->fd);
}

struct error *make_directories(const char *path)
{
    OWNED(free) char *partial = xformat("%s/", path);
    for (char *slash = partial; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        OWNED(free) char *parent = path_directory(partial);
        struct stat status;
        if (mkdir(partial, 0700) != 0) {
            if (errno != EEXIST)
                return error_errno("cannot create %s", partial);
        } else if (geteuid() == 0 && stat(parent, &status) == 0) {
            /* Under `sudo -E`, folders in a user's home must stay that user's. */
            (void)!lchown(partial, status.st_uid, status.st_gid);
        }
    }
    return NULL;
}
