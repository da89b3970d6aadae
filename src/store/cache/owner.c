#include "store/cache/owner.h"

#include "os/content.h"
#include "os/file.h"

#include <grp.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>

enum { NO_GROUP = 65534, MAX_GROUPS = 1024 };

/* Moves the path up by one folder. False at the top. */
static bool go_up(char **path)
{
    if (strcmp(*path, "/") == 0 || strcmp(*path, ".") == 0)
        return false;
    char *parent = path_directory(*path);
    if (!*parent)
        replace_string(&parent, xstrdup("/"));
    replace_string(path, parent);
    return true;
}

/* An earlier sudo may have left folders of root's inside the user's home, so all above count. */
struct cache_owner cache_owner_of(const char *directory)
{
    if (geteuid() != 0 || !directory)
        return (struct cache_owner){0};
    OWNED(free) char *existing = path_nearest_existing(directory);
    OWNED(free) char *path = realpath(existing, NULL) ?: xstrdup(existing);
    bool is_innermost = true;
    do {
        struct stat status;
        if (stat(path, &status) == 0 && status.st_uid != 0)
            return (struct cache_owner){true, is_innermost, status.st_uid};
        is_innermost = false;
    } while (go_up(&path));
    /* The user's home may hold a link to a folder of root's. */
    replace_string(&path, xstrdup(directory));
    do {
        struct stat status;
        if (stat(path, &status) == 0 && status.st_uid != 0)
            return (struct cache_owner){true, true, status.st_uid};
    } while (go_up(&path));
    return (struct cache_owner){0};
}

/* The C library's setgroups would change every thread. */
static bool set_thread_groups(const gid_t *groups, size_t count)
{
    return syscall(SYS_setgroups, count, groups) == 0;
}

static struct user_rights assume(uid_t uid)
{
    struct user_rights rights = {.is_assumed = true};
    int own_count = getgroups(0, NULL);
    vector_at(&rights.own_groups, (size_t)MAX(own_count, 0));
    rights.own_groups.count = (size_t)MAX(getgroups(own_count, rights.own_groups.items), 0);

    char text[4096];
    struct passwd entry, *user = NULL;
    getpwuid_r(uid, &entry, text, sizeof(text), &user);
    gid_t gid = user ? user->pw_gid : NO_GROUP, groups[MAX_GROUPS];
    int count = MAX_GROUPS;
    if (!user || getgrouplist(user->pw_name, gid, groups, &count) < 0)
        count = 0;
    rights.has_failed = !set_thread_groups(groups, (size_t)count);
    setfsgid(gid);
    setfsuid(uid);
    /* These calls report no failure, only the id that was in force. */
    rights.has_failed |= (gid_t)setfsgid(gid) != gid || (uid_t)setfsuid(uid) != uid;
    return rights;
}

struct user_rights cache_owner_assume(struct cache_owner owner)
{
    return owner.can_write ? assume(owner.uid) : (struct user_rights){0};
}

void user_rights_cleanup(struct user_rights *rights)
{
    if (rights->is_assumed) {
        setfsuid(geteuid());
        setfsgid(getegid());
        set_thread_groups(rights->own_groups.items, rights->own_groups.count);
    }
    vector_free(&rights->own_groups);
}

bool cache_owner_can_read(struct cache_owner owner, const char *path, struct bytes content,
                          bool is_mapped)
{
    OWNED(user_rights) struct user_rights rights = assume(owner.uid);
    /* The right to follow /proc/PID/root into a container is still root's, so links go by name. */
    OWNED(free) char *real = realpath(path, NULL);
    OWNED(close) int fd = -1;
    return !rights.has_failed && real && succeeded(file_open_regular(real, &fd)) &&
           file_has_content(fd, content, is_mapped);
}
