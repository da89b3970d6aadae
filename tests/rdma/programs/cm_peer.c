/*
 * cm_peer accept|fork|ignore|connect|cycle ADDRESS PORT [COUNT]: one end of rdma_cm connections,
 * which prints its events until its input ends. "cycle" disconnects each connection once it is
 * made. "fork" accepts, after starting one child that exits and one that stays.
 */
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define MUST(call) ((call) ? (perror(#call), exit(1)) : (void)0)

static const char *role;

static int plays(const char *name)
{
    return strcmp(role, name) == 0;
}

static struct rdma_cm_id *with_qp(struct rdma_cm_id *id)
{
    static struct ibv_cq *cq;
    cq = cq ?: ibv_create_cq(id->verbs, 1, NULL, NULL, 0);
    struct ibv_qp_init_attr attr = {
        .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
    MUST(rdma_create_qp(id, NULL, &attr));
    return id;
}

static void react(struct rdma_cm_id *id, enum rdma_cm_event_type type)
{
    if (type == RDMA_CM_EVENT_ADDR_RESOLVED)
        MUST(rdma_resolve_route(id, 1000));
    else if (type == RDMA_CM_EVENT_ROUTE_RESOLVED)
        MUST(rdma_connect(with_qp(id), NULL));
    else if (type == RDMA_CM_EVENT_CONNECT_REQUEST && !plays("ignore"))
        MUST(rdma_accept(with_qp(id), NULL));
    else if (type == RDMA_CM_EVENT_ESTABLISHED ? plays("cycle")
                                               : type == RDMA_CM_EVENT_DISCONNECTED)
        MUST(rdma_disconnect(id));
}

static void start_children(void)
{
    if (fork() == 0)
        exit(0);
    wait(NULL);
    if (fork() == 0)
        exit(getchar());
}

int main(int count, char **arguments)
{
    MUST(count < 4);
    role = arguments[1];
    setlinebuf(stdout);
    int is_passive = !plays("connect") && !plays("cycle");
    struct rdma_addrinfo *info, hints = {.ai_flags = is_passive ? RAI_PASSIVE : 0};
    struct rdma_event_channel *channel = rdma_create_event_channel();
    MUST(!channel || rdma_getaddrinfo(arguments[2], arguments[3], &hints, &info));
    for (long left = count > 4 ? strtol(arguments[4], NULL, 10) : 1; left > 0; left--) {
        struct rdma_cm_id *id;
        MUST(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
        if (is_passive)
            MUST(rdma_bind_addr(id, info->ai_src_addr) || rdma_listen(id, 0));
        else
            MUST(rdma_resolve_addr(id, NULL, info->ai_dst_addr, 1000));
    }
    rdma_freeaddrinfo(info);
    if (plays("fork"))
        start_children();
    puts("started");
    struct pollfd sources[] = {{.fd = 0, .events = POLLIN}, {.fd = channel->fd, .events = POLLIN}};
    while (poll(sources, 2, -1) > 0 && !sources[0].revents) {
        struct rdma_cm_event *event;
        MUST(rdma_get_cm_event(channel, &event));
        react(event->id, event->event);
        printf("%s %d\n", rdma_event_str(event->event), event->status);
        rdma_ack_cm_event(event);
    }
    return 0;
}
