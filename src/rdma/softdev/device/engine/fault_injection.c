#include "rdma/softdev/device/engine/fault_injection.h"

#include "os/clock.h"
#include "rdma/softdev/device/engine/wire.h"

#include <sys/param.h>

/* A reordered packet goes after the next one, or after this long if there is none. */
#define MAX_SWAP_TIME NS_PER_MS
enum { MAX_DELAYED = 1 << 16 };

struct held {
    STAILQ_ENTRY(held) link;
    uint64_t due;
    struct in_addr to;
    bool reorder;
    size_t size;
    uint8_t datagram[];
};

static STAILQ_HEAD(, held) delayed = STAILQ_HEAD_INITIALIZER(delayed);
static unsigned delayed_count;
static struct held *overtaken;

static void transmit(struct held *packet)
{
    memcpy(wire_room(NULL), packet->datagram, packet->size);
    wire_queue(packet->to, packet->size);
    free(packet);
}

static void pass_on(struct held *packet)
{
    if (packet->reorder && !overtaken) {
        device.counters.fault_reordered++;
        packet->due = device.transport.now + MAX_SWAP_TIME;
        overtaken = packet;
        return;
    }
    transmit(packet);
    if (overtaken)
        transmit(TAKE(overtaken));
}

static void take_in(struct held *packet, bool delay)
{
    if (!delay) {
        pass_on(packet);
    } else if (delayed_count == MAX_DELAYED) {
        device.counters.fault_dropped++;
        free(packet);
    } else {
        device.counters.fault_delayed++;
        delayed_count++;
        STAILQ_INSERT_TAIL(&delayed, packet, link);
    }
}

void fault_injection_send(struct in_addr to, size_t size, struct fate fate)
{
    if (fate.drop) {
        device.counters.fault_dropped++;
        return;
    }
    struct held *packet = xmalloc(sizeof(*packet) + size);
    *packet = (struct held){.due = device.transport.now + device.settings.faults.delay_ns,
                            .to = to,
                            .reorder = fate.reorder,
                            .size = size};
    memcpy(packet->datagram, wire_room(NULL), size);
    if (fate.duplicate) {
        device.counters.fault_duplicated++;
        struct held *copy = xmemdup(packet, sizeof(*packet) + size);
        copy->reorder = false;
        take_in(copy, fate.delay);
    }
    take_in(packet, fate.delay);
}

static struct held *take_delayed(uint64_t time)
{
    struct held *packet = STAILQ_FIRST(&delayed);
    if (!packet || packet->due > time)
        return NULL;
    STAILQ_REMOVE_HEAD(&delayed, link);
    delayed_count--;
    return packet;
}

void fault_injection_release(uint64_t time)
{
    for (struct held *packet; (packet = take_delayed(time));)
        pass_on(packet);
    if (overtaken && overtaken->due <= time)
        transmit(TAKE(overtaken));
}

uint64_t fault_injection_next_release(void)
{
    return MIN(overtaken ? overtaken->due : NEVER,
               delayed_count ? STAILQ_FIRST(&delayed)->due : NEVER);
}

void fault_injection_forget(void)
{
    while (delayed_count)
        free(take_delayed(NEVER));
    free(TAKE(overtaken));
}
