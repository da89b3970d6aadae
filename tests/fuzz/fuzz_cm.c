/* The connection manager. Each part is a letter for a step, and after an "m" a MAD from the peer.
 */
#include "fuzz.h"

#include "os/clock.h"
#include "rdma/softdev/cm/protocol/machine.h"

enum { MAX_STEPS = 200 };

static const struct in_addr peer = {1};

struct program {
    struct cm_link *link;
    unsigned seen; /* a bit for each kind of event */
};

static void send_mad(void *context, struct in_addr to, const uint8_t mad[CM_MAD_SIZE])
{
    (void)context, (void)to;
    struct cm_message message;
    FUZZ_CHECK(cm_decode((struct bytes){mad, CM_MAD_SIZE}, &message));
}

static enum cm_admission admit(void *context, struct cm_link *link)
{
    struct program *program = context;
    struct cm_ip_route route;
    if (!cm_get_ip_route(&link->request, &route) || !cm_covers(&route.to, &route.to))
        return CM_NO_LISTENER;
    if (program->link)
        return CM_BACKLOG_FULL;
    *program = (struct program){.link = link};
    link->owner = program;
    return CM_ADMITTED;
}

static void report(void *owner, enum rdma_cm_event_type event, int status,
                   const struct cm_message *message)
{
    (void)status;
    struct program *program = owner;
    FUZZ_CHECK(program->link && !(program->seen & 1U << event));
    FUZZ_CHECK(!message || cm_data_size(message->kind) > 0);
    program->seen |= 1U << event;
}

static struct in_addr route_to_peer(void *owner, struct cm_message *request)
{
    (void)owner, (void)request;
    return peer;
}

static void act_on_link(struct cm_machine *machine, struct program *program, uint8_t letter,
                        struct bytes rest)
{
    if (letter == 'a')
        cm_accept(machine, program->link, &(struct cm_message){0});
    else if (letter == 'j')
        cm_reject(machine, program->link, CM_REJ_BY_PROGRAM, rest);
    else if (letter == 'e')
        cm_establish(machine, program->link);
    else if (letter == 'd')
        cm_disconnect(machine, program->link);
    else if (letter == 'x')
        cm_release(machine, TAKE(program->link));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct program program = {0};
    struct cm_machine machine = {.host = {send_mad, admit, report, route_to_peer, &program},
                                 .mtu = IBV_MTU_4096,
                                 .wake_at = CM_NEVER};
    struct bytes input = {data, size}, part;
    for (int steps = 0; steps < MAX_STEPS && next_part(&input, &part); steps++) {
        struct cursor step = cursor_over(part, true);
        uint8_t letter = cursor_u8(&step);
        struct bytes rest = cursor_bytes(&step, cursor_left(&step));
        if (letter == 'm') {
            cm_receive(&machine, peer, rest);
        } else if (letter == 't') {
            machine.now += (rest.size ? rest.data[0] : 1) * NS_PER_S;
            cm_tick(&machine);
        } else if (letter == 'l') {
            cm_lose_peer(&machine, peer);
        } else if (program.link) {
            act_on_link(&machine, &program, letter, rest);
        } else if (letter == 'c' || letter == 's') {
            struct cm_message request = {.kind = letter == 'c' ? CM_REQ : CM_SIDR_REQ};
            program = (struct program){.link = cm_connect(&machine, &request, &program)};
        }
    }
    /* Whatever the peer said, nothing outlives its timeouts. */
    if (program.link)
        cm_release(&machine, TAKE(program.link));
    machine.now += 1000000 * NS_PER_S;
    cm_tick(&machine);
    FUZZ_CHECK(machine.links.all.count == 0);
    cm_machine_cleanup(&machine);
    return 0;
}
