#include "rdma/softdev/cm/service.h"

#include "os/clock.h"
#include "rdma/softdev/cm/incoming.h"
#include "rdma/softdev/cm/mad_port.h"
#include "rdma/softdev/cm/registry.h"
#include "rdma/softdev/cm/route.h"
#include "rdma/softdev/device/engine/own_thread.h"
#include "rdma/softdev/device/gsi.h"

#include <poll.h>
#include <semaphore.h>
#include <sys/timerfd.h>

static struct {
    _Atomic pid_t process; /* in which the thread runs */
    struct mad_port *port;
    int registry_fd;
    _Atomic bool is_exiting;
    sem_t has_said_goodbye;
    int cancel_state_at_fork;
} service;

static void lose_peer(struct in_addr device)
{
    cm_lose_peer(&cm.machine, device);
}

static void say_goodbye(void)
{
    vector_each(link, &cm.machine.links.all)
        if (!cm_disconnect(&cm.machine, *link))
            cm_reject(&cm.machine, *link, CM_REJ_BY_PROGRAM, (struct bytes){0});
    sem_post(&service.has_said_goodbye);
}

static void serve(void)
{
    struct pollfd sources[] = {{.fd = mad_port_fd(service.port), .events = POLLIN},
                               {.fd = service.registry_fd, .events = POLLIN},
                               {.fd = cm.timer, .events = POLLIN}};
    /* It ends with the process, or if the program closes descriptors that are not its own. */
    while (!((sources[0].revents | sources[1].revents | sources[2].revents) & POLLNVAL)) {
        poll(sources, ARRAY_SIZE(sources), -1);
        CM_LOCK_SCOPE();
        if (service.is_exiting) {
            say_goodbye();
            break;
        }
        if (sources[0].revents)
            mad_port_deliver(service.port, &cm.machine);
        if (sources[1].revents)
            registry_serve(lose_peer);
        cm_tick(&cm.machine);
    }
}

/*
 * Peers on other hosts have no other way to learn of our end. The thread does the work, and the
 * wait is bounded, since exit may be called from a signal handler while any lock is held.
 */
static void at_exit(int status, void *unused)
{
    (void)status, (void)unused;
    if (service.process != getpid() || !cm.machine.links.all.count)
        return;
    service.is_exiting = true;
    timerfd_settime(cm.timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL);
    struct timespec deadline = {.tv_sec = clock_ns(CLOCK_MONOTONIC) / NS_PER_S + 2};
    sem_clockwait(&service.has_said_goodbye, CLOCK_MONOTONIC, &deadline);
}

/* Registered this early, it runs after every library's destructor, which may still send. */
__attribute__((constructor)) static void prepare_for_exit(void)
{
    on_exit(at_exit, NULL);
}

static void before_fork(void)
{
    service.cancel_state_at_fork = cm_lock();
}

static void after_fork(void)
{
    cm_unlock(&(int){service.cancel_state_at_fork});
}

static void after_fork_in_child(void)
{
    if (cm.verbs) {
        registry_close();
        close(cm.timer);
    }
    cm_start_generation();
    after_fork();
}

/* After the device's own handlers, so that a fork takes our lock before the device's. */
static void prepare_for_fork(void)
{
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

static int start_on(struct ibv_context *verbs)
{
    struct ibv_device_attr device;
    struct ibv_port_attr port;
    int failure = ibv_query_device(verbs, &device) ?: ibv_query_port(verbs, DEVICE_PORT, &port);
    if (failure)
        return failure;
    service.port = mad_port_open(verbs->device);
    if (!service.port)
        return errno;
    cm.max_responder_resources = MIN(device.max_qp_rd_atom, RDMA_MAX_RESP_RES - 1);
    cm.max_initiator_depth = MIN(device.max_qp_init_rd_atom, RDMA_MAX_INIT_DEPTH - 1);
    cm.machine = (struct cm_machine){
        .host = {mad_port_send, incoming_admit, incoming_report, route_request, service.port},
        .address = mad_port_address(service.port),
        .guid = be64toh(device.node_guid),
        .mtu = port.active_mtu,
        .last_id = arc4random(),
        /* `perftest -R` connects as its server starts to listen. With no network in between, and
         * perhaps one core for both, the request would often come first. */
        .listener_patience = roce_device_patience(),
        .wake_at = CM_NEVER,
        .now = clock_ns(CLOCK_MONOTONIC),
    };
    sem_init(&service.has_said_goodbye, false, 0);
    cm.timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    service.registry_fd = cm.timer < 0 ? -1 : registry_open(cm.machine.address);
    failure = service.registry_fd < 0 ? errno : own_thread_start("sonde-cm", serve);
    if (failure) {
        registry_close();
        close_cleanup(&cm.timer);
        mad_port_close(service.port);
    }
    return failure;
}

int service_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (cm.verbs)
        return 0;
    /* The program uses this context and its default domain, so the checker must see them made. */
    struct ibv_device **devices = ibv_get_device_list(NULL);
    if (!devices)
        return errno;
    errno = ENODEV;
    struct ibv_context *verbs = devices[0] ? ibv_open_device(devices[0]) : NULL;
    struct ibv_pd *pd = verbs ? ibv_alloc_pd(verbs) : NULL;
    int failure = pd ? start_on(verbs) : errno;
    ibv_free_device_list(devices);
    if (failure) {
        if (pd)
            ibv_dealloc_pd(pd);
        if (verbs)
            ibv_close_device(verbs);
        return failure;
    }
    cm.verbs = verbs;
    cm.default_pd = pd;
    service.process = getpid();
    pthread_once(&once, prepare_for_fork);
    return 0;
}
