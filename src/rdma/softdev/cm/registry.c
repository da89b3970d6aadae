/*
 * The names are
 *     sonde-cm/1/UID/device/DEVICE
 *     sonde-cm/1/UID/SPACE/PORT/ADDRESS/V6ONLY/DEVICE/NONCE
 * Anyone can make any name, so one counts only if connecting to it shows our own user. A connection
 * that is kept open hangs up when the other process ends.
 */
#include "rdma/softdev/cm/registry.h"

#include "base/text.h"
#include "os/file.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/un.h>

#define ROOT "sonde-cm/1/"
#define PREFIX ROOT "%u/"
#define SOCKET_TABLE "/proc/thread-self/net/unix"
enum { NAME_SIZE = sizeof((struct sockaddr_un){0}.sun_path), CLAIM_TRIES = 8 };

struct held_socket {
    enum { UNUSED, ENTRY_OF_OURS, VISITOR, WATCH } role;
    struct in_addr watched;
};

static struct {
    int poller, device_entry;
    uid_t user;
    struct in_addr device;
    char last_found[NAME_SIZE];         /* tried first, since the kernel's list is slow to read */
    VECTOR(struct held_socket) sockets; /* by descriptor */
} registry = {.poller = -1};

static void hold(int fd, struct held_socket held)
{
    /* Edge-triggered: with no descriptors left, a waiting visitor must not keep the thread busy. */
    epoll_ctl(registry.poller, EPOLL_CTL_ADD, fd,
              &(struct epoll_event){.events = EPOLLIN | EPOLLET, .data.fd = fd});
    *vector_at(&registry.sockets, (size_t)fd) = held;
}

void registry_release(int claim)
{
    epoll_ctl(registry.poller, EPOLL_CTL_DEL, claim, NULL);
    registry.sockets.items[claim].role = UNUSED;
    /* A child between fork and exec still holds it. This makes it refuse visitors at once. */
    shutdown(claim, SHUT_RDWR);
    close(claim);
}

static int socket_at(const char *name, bool is_ours)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strnlen(name, NAME_SIZE - 1);
    memcpy(address.sun_path + 1, name, length);
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 + length;
    OWNED(close) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (!is_ours)
        return connect(fd, (struct sockaddr *)&address, size) < 0 ? -1 : TAKE_FD(fd);
    if (bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, SOMAXCONN) < 0)
        return -1;
    hold(fd, (struct held_socket){.role = ENTRY_OF_OURS});
    return TAKE_FD(fd);
}

static bool leads_to(int fd, uid_t user)
{
    struct ucred peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0 &&
           peer.uid == user;
}

/* A connection to the entry, or -1 if it is not a live one of our user's. */
static int visit(const char *name)
{
    OWNED(close) int fd = socket_at(name, false);
    return fd >= 0 && leads_to(fd, registry.user) ? TAKE_FD(fd) : -1;
}

static void name_device(char name[NAME_SIZE], struct in_addr device)
{
    char text[INET_ADDRSTRLEN];
    snprintf(name, NAME_SIZE, PREFIX "device/%s", registry.user,
             inet_ntop(AF_INET, &device, text, sizeof(text)));
}

int registry_open(struct in_addr device)
{
    char name[NAME_SIZE];
    registry.user = geteuid();
    registry.device = device;
    registry.poller = epoll_create1(EPOLL_CLOEXEC);
    name_device(name, device);
    /* If another user has taken the name, peers learn of our end only from their timeouts. */
    registry.device_entry = registry.poller < 0 ? -1 : socket_at(name, true);
    return registry.poller;
}

void registry_close(void)
{
    vector_each(held, &registry.sockets)
        if (held->role != UNUSED)
            close((int)(held - registry.sockets.items));
    vector_free(&registry.sockets);
    close_cleanup(&registry.poller);
}

/* Only those who watch the device stay. A burst of look-ups must not use up descriptors. */
static void admit_visitors(int entry)
{
    for (int fd; (fd = accept4(entry, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0;) {
        if (entry == registry.device_entry && leads_to(fd, registry.user))
            hold(fd, (struct held_socket){.role = VISITOR});
        else
            close(fd);
    }
}

void registry_serve(void (*lose)(struct in_addr device))
{
    struct epoll_event events[64];
    int count = epoll_wait(registry.poller, events, ARRAY_SIZE(events), 0);
    for (int i = 0; i < count; i++) {
        int fd = events[i].data.fd;
        struct held_socket held = registry.sockets.items[fd];
        if (held.role == ENTRY_OF_OURS)
            admit_visitors(fd);
        else
            registry_release(fd);
        if (held.role == WATCH)
            lose(held.watched);
    }
}

void registry_watch(struct in_addr device)
{
    if (device.s_addr == registry.device.s_addr)
        return;
    for (size_t i = 0; i < registry.sockets.count; i++) {
        const struct held_socket *held = &registry.sockets.items[i];
        if (held->role == WATCH && held->watched.s_addr == device.s_addr)
            return;
    }
    char name[NAME_SIZE];
    name_device(name, device);
    int fd = visit(name);
    if (fd >= 0)
        hold(fd, (struct held_socket){WATCH, device});
}

/* `rest` follows the port in an entry's name. */
static bool parse_entry(const char *rest, struct cm_endpoint *bound, struct in_addr *device)
{
    char address[INET6_ADDRSTRLEN], v6_only, device_text[INET_ADDRSTRLEN];
    if (sscanf(rest, "%45[^/]/%c/%15[^/]/", address, &v6_only, device_text) != 3)
        return false;
    bound->is_v6_only = v6_only == '1';
    return inet_pton(AF_INET6, address, &bound->address) == 1 &&
           inet_pton(AF_INET, device_text, device) == 1;
}

static int name_port(char name[NAME_SIZE], uid_t user, uint16_t port_space, uint16_t port)
{
    return snprintf(name, NAME_SIZE, PREFIX "%x/%u/", user, port_space, port);
}

/* `prefix` is the start of all names for the endpoint's port. */
static bool is_entry_for(const char *name, const char *prefix, const struct cm_endpoint *endpoint,
                         struct in_addr *device)
{
    struct cm_endpoint bound = {.port = endpoint->port};
    struct in_addr holder;
    if (!text_starts(name, prefix) || !parse_entry(name + strlen(prefix), &bound, &holder) ||
        !(cm_covers(&bound, endpoint) || cm_covers(endpoint, &bound)))
        return false;
    OWNED(close) int fd = visit(name);
    if (fd >= 0)
        *device = holder;
    return fd >= 0;
}

static bool find_other_than(const char *own_name, uint16_t port_space,
                            const struct cm_endpoint *endpoint, struct in_addr *device)
{
    char prefix[NAME_SIZE];
    name_port(prefix, registry.user, port_space, endpoint->port);
    if (is_entry_for(registry.last_found, prefix, endpoint, device))
        return true;
    OWNED(vector) byte_vector table = {0};
    if (!succeeded(file_read(SOCKET_TABLE, &table)))
        return false;
    for (char *rest = (char *)table.items; rest && (rest = strstr(rest, prefix));) {
        const char *name = strsep(&rest, "\n");
        if (!text_equal(name, own_name) && is_entry_for(name, prefix, endpoint, device)) {
            snprintf(registry.last_found, NAME_SIZE, "%s", name);
            return true;
        }
    }
    return false;
}

bool registry_find(uint16_t port_space, const struct cm_endpoint *endpoint, struct in_addr *device)
{
    return find_other_than("", port_space, endpoint, device);
}

bool registry_find_other_user(uint16_t port_space, uint16_t port, uid_t *user)
{
    OWNED(vector) byte_vector table = {0};
    if (!succeeded(file_read(SOCKET_TABLE, &table)))
        return false;
    for (char *rest = (char *)table.items; rest && (rest = strstr(rest, ROOT));) {
        const char *name = strsep(&rest, "\n");
        char prefix[NAME_SIZE];
        *user = strtoul(name + strlen(ROOT), NULL, 10);
        name_port(prefix, *user, port_space, port);
        if (*user == registry.user || !text_starts(name, prefix))
            continue;
        OWNED(close) int fd = socket_at(name, false);
        if (fd >= 0 && leads_to(fd, *user))
            return true;
    }
    return false;
}

int registry_claim(uint16_t port_space, const struct cm_endpoint *endpoint)
{
    char name[NAME_SIZE], address[INET6_ADDRSTRLEN], device[INET_ADDRSTRLEN];
    inet_ntop(AF_INET6, &endpoint->address, address, sizeof(address));
    inet_ntop(AF_INET, &registry.device, device, sizeof(device));
    int used = name_port(name, registry.user, port_space, endpoint->port);
    struct in_addr rival;
    for (int tries = 0; tries < CLAIM_TRIES && !find_other_than("", port_space, endpoint, &rival);
         tries++) {
        snprintf(name + used, NAME_SIZE - used, "%s/%d/%s/%x", address, endpoint->is_v6_only,
                 device, arc4random());
        int claim = socket_at(name, true);
        if (claim < 0 || !find_other_than(name, port_space, endpoint, &rival))
            return claim;
        /* Two claimed it at once, and each may have seen the other. */
        registry_release(claim);
        usleep(arc4random_uniform(2000));
    }
    errno = EADDRINUSE;
    return -1;
}
