/* Turns one kernel RDMA driver's posts and polls into kernel_events. probes.c attaches these. */
#include "rdma/kernel/probe_maps.h"

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

/* Of one chain of requests, or one poll. The verifier needs a bound; the rest counts as lost. */
enum { MAX_TURNS = 256 };

/* Only the members that are read. libbpf finds them in the running kernel's own types. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

enum ib_qp_type { IB_QPT_SMI };
enum ib_wr_opcode { IB_WR_RDMA_WRITE };
enum ib_wc_status { IB_WC_SUCCESS };
enum ib_wc_opcode { IB_WC_SEND };

struct ib_device {
    char name[64];
};

struct ib_qp {
    struct ib_device *device;
    void *srq;
    uint32_t qp_num;
    enum ib_qp_type qp_type;
};

struct ib_send_wr {
    struct ib_send_wr *next;
    uint64_t wr_id;
    void *sg_list;
    int num_sge;
    enum ib_wr_opcode opcode;
    int send_flags;
};

struct ib_recv_wr {
    struct ib_recv_wr *next;
    uint64_t wr_id;
};

struct ib_wc {
    uint64_t wr_id;
    enum ib_wc_status status;
    enum ib_wc_opcode opcode;
    uint32_t vendor_err, byte_len;
    struct ib_qp *qp;
};

#pragma clang attribute pop

/* The loader makes these three, with their sizes, and all drivers share them. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_STACK_TRACE);
} stacks SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
} taken SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, PROBE_KINDS);
    __type(key, uint32_t);
    __type(value, struct probe_scratch);
} scratches SEC(".maps");

const volatile int is_spare = 0;

char probes_license[] SEC("license") = "Dual MIT/GPL";

/* A bad address gives zeroes. */
#define READ(target, member) bpf_core_read(&(target), sizeof(target), &(member))

/* As a plain number. The verifier would refuse arithmetic on a typed pointer, and any pointer to a
 * pointer. */
static __always_inline void *argument(uint64_t *arguments, int index)
{
    void *value;
    bpf_probe_read_kernel(&value, sizeof(value), &arguments[index]);
    return value;
}

/*
 * The kernel skips a program while another run of it on that CPU is interrupted or preempted. So a
 * spare copy runs after each, and takes the calls that the first has not marked as taken.
 */
static __always_inline int is_ours(uint64_t *arguments, uint32_t kind)
{
    struct probed_call call = {arguments, kind};
    if (is_spare ? bpf_map_delete_elem(&taken, &call) == 0
                 : bpf_map_update_elem(&taken, &call, &(char){0}, BPF_ANY) == 0)
        return !is_spare;
    struct probe_scratch *scratch = bpf_map_lookup_elem(&scratches, &kind);
    if (scratch)
        *(is_spare ? &scratch->stood_in : &scratch->lost) += 1;
    return is_spare;
}

static __always_inline struct probe_scratch *begin(uint32_t kind)
{
    struct probe_scratch *scratch = bpf_map_lookup_elem(&scratches, &kind);
    if (scratch) {
        scratch->event.kind = kind;
        scratch->event.time = bpf_ktime_get_ns();
    }
    return scratch;
}

static __always_inline void describe_qp(struct kernel_event *event, struct ib_qp *qp)
{
    struct ib_device *device;
    event->qp = (uintptr_t)qp;
    READ(event->qp_number, qp->qp_num);
    READ(event->qp_type, qp->qp_type);
    READ(event->srq, qp->srq);
    READ(device, qp->device);
    READ(event->device, device->name);
}

/* A post is f(queue, request, &bad_request). */
static __always_inline void describe_post(struct kernel_event *event, uint64_t *arguments,
                                          uint32_t kind)
{
    if (kind == KERNEL_SHARED_RECEIVE)
        event->srq = (uintptr_t)argument(arguments, 0);
    else
        describe_qp(event, argument(arguments, 0));
    event->stack = (int32_t)bpf_get_stackid(arguments, &stacks, 0);
}

static __always_inline void send_event(struct probe_scratch *scratch, uint64_t sge_bytes)
{
    uint64_t size = __builtin_offsetof(struct kernel_event, sges) + sge_bytes;
    if (bpf_ringbuf_output(&ring, &scratch->event, size, BPF_RB_NO_WAKEUP))
        scratch->lost++;
}

/* Each of these two sends a request's event, and returns the next request. */
static __always_inline void *take_send(struct probe_scratch *scratch, struct ib_send_wr *request)
{
    struct kernel_event *event = &scratch->event;
    void *list, *next;
    READ(event->wr_id, request->wr_id);
    READ(event->opcode, request->opcode);
    READ(event->send_flags, request->send_flags);
    READ(event->sge_count, request->num_sge);
    READ(list, request->sg_list);
    uint64_t count = event->sge_count;
    barrier_var(count); /* so that the verifier sees the bound on the very register that is used */
    if (count > KERNEL_EVENT_SGES)
        count = KERNEL_EVENT_SGES;
    bpf_probe_read_kernel(event->sges, count * sizeof(*event->sges), list);
    send_event(scratch, count * sizeof(*event->sges));
    READ(next, request->next);
    return next;
}

static __always_inline void *take_receive(struct probe_scratch *scratch, struct ib_recv_wr *request)
{
    void *next;
    READ(scratch->event.wr_id, request->wr_id);
    send_event(scratch, 0);
    READ(next, request->next);
    return next;
}

static __always_inline int take_post(uint64_t *arguments, uint32_t kind)
{
    /* rxe and siw are also called as the doorbell of a program's queue, with no request. */
    struct probe_scratch *scratch = is_ours(arguments, kind) && arguments[1] ? begin(kind) : NULL;
    if (!scratch)
        return 0;
    describe_post(&scratch->event, arguments, kind);
    void *request = argument(arguments, 1);
#pragma nounroll
    for (int turn = 0; request && turn < MAX_TURNS; turn++) {
        scratch->event.request = (uintptr_t)request;
        request =
            kind == KERNEL_SEND ? take_send(scratch, request) : take_receive(scratch, request);
    }
    if (request)
        scratch->lost++;
    return 0;
}

static __always_inline int take_refusal(uint64_t *arguments, uint32_t kind, int result)
{
    if (!is_ours(arguments, kind + KERNEL_REFUSED))
        return 0;
    struct probe_scratch *scratch = arguments[1] && result ? begin(kind + KERNEL_REFUSED) : NULL;
    if (!scratch)
        return 0;
    scratch->event.status = (uint32_t)result;
    describe_post(&scratch->event, arguments, kind);
    bpf_probe_read_kernel(&scratch->event.request, sizeof(uint64_t), argument(arguments, 2));
    send_event(scratch, 0);
    return 0;
}

/* The result follows the arguments, so its place depends on how many the driver's function has. */
#define DEFINE_POST(name, kind)                                  \
    SEC("fentry") int name(uint64_t *arguments)                  \
    {                                                            \
        return take_post(arguments, kind);                       \
    }                                                            \
    SEC("fexit") int name##_refused_3(uint64_t *arguments)       \
    {                                                            \
        return take_refusal(arguments, kind, (int)arguments[3]); \
    }                                                            \
    SEC("fexit") int name##_refused_4(uint64_t *arguments)       \
    {                                                            \
        return take_refusal(arguments, kind, (int)arguments[4]); \
    }

DEFINE_POST(post_send, KERNEL_SEND)
DEFINE_POST(post_receive, KERNEL_RECEIVE)
DEFINE_POST(post_shared, KERNEL_SHARED_RECEIVE)

/* A poll is f(cq, room, completions), and returns how many it filled. */
SEC("fexit") int poll_cq(uint64_t *arguments)
{
    int count = (int)arguments[3];
    struct probe_scratch *scratch =
        is_ours(arguments, KERNEL_COMPLETION) && count > 0 ? begin(KERNEL_COMPLETION) : NULL;
    if (!scratch)
        return 0;
    struct kernel_event *event = &scratch->event;
    char *next = argument(arguments, 2);
#pragma nounroll
    for (int turn = 0; turn < count && turn < MAX_TURNS; turn++) {
        struct ib_wc *completion = (struct ib_wc *)next;
        struct ib_qp *qp;
        event->request = (uintptr_t)completion;
        READ(event->wr_id, completion->wr_id);
        READ(event->status, completion->status);
        READ(event->opcode, completion->opcode);
        READ(event->vendor_error, completion->vendor_err);
        READ(event->byte_length, completion->byte_len);
        READ(qp, completion->qp);
        describe_qp(event, qp);
        send_event(scratch, 0);
        next += bpf_core_type_size(struct ib_wc);
    }
    if (count > MAX_TURNS)
        scratch->lost++;
    return 0;
}
