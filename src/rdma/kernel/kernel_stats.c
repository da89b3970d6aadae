#include "rdma/kernel/kernel_stats.h"

#include "base/map.h"
#include "rdma/spec/opcode.h"

/* Above the depth of any real queue. */
enum { MAX_PENDING = 1 << 17 };

/* Those of ibv_wr_opcode up to SEND_WITH_INV or TSO, and then these. */
enum {
    OPCODE_READ_WITH_INV = 11,
    OPCODE_MASKED_COMPARE,
    OPCODE_MASKED_ADD,
    OPCODE_FLUSH,
    OPCODE_ATOMIC_WRITE,
    OPCODE_REG_MR = 0x20,
    OPCODE_REG_MR_INTEGRITY,
    OPCODE_RECEIVE,
    OPCODE_UNKNOWN,
    OPCODE_COUNT,
};

struct pending {
    uint64_t wr_id, request, time, bytes;
    int32_t stack;
    uint8_t opcode;
    bool is_signalled;
};

struct kernel_work_queue {
    VECTOR(struct pending) posts;
    size_t first; /* those before it are done */
};

struct opcode_totals {
    uint64_t operations, bytes, errors;
    struct latency latency;
};

/* A queue pair, or a shared receive queue, which has only receives. */
struct queue {
    uint32_t number, type;
    char *device, *user;
    struct kernel_work_queue sends, receives;
    struct opcode_totals *totals[OPCODE_COUNT];
    struct verbs_finding *first_error;
};

struct kernel_stats {
    struct kernel_stats_hooks hooks;
    silence expected;
    struct verbs_summary *summary;
    VECTOR(struct queue *) queues;
    struct map queue_at; /* by address: index + 1 */
    VECTOR(struct verbs_finding *) findings;
    struct map finding_at; /* by stack and status: index + 1 */
};

static const char *opcode_name(unsigned opcode)
{
    static const char *const names[OPCODE_COUNT] = {
        [OPCODE_READ_WITH_INV] = "RDMA_READ_WITH_INV",
        [OPCODE_MASKED_COMPARE] = "MASKED_CMP_AND_SWP",
        [OPCODE_MASKED_ADD] = "MASKED_FETCH_AND_ADD",
        [OPCODE_FLUSH] = "FLUSH",
        [OPCODE_REG_MR] = "REG_MR",
        [OPCODE_REG_MR_INTEGRITY] = "REG_MR_INTEGRITY",
        [OPCODE_RECEIVE] = "RECV",
    };
    return names[opcode] ?: rdma_opcode(opcode) ? rdma_opcode(opcode)->name : "unknown";
}

static const char *type_name(uint32_t type)
{
    static const char *const names[] = {"SMI", "GSI", "RC", "UC", "UD"};
    return type < ARRAY_SIZE(names) ? names[type] : "QP";
}

/* For a request that was posted before the probes were. An error has no opcode. */
static unsigned opcode_of_completion(const struct kernel_event *event)
{
    if (event->status != IBV_WC_SUCCESS)
        return OPCODE_UNKNOWN;
    if (event->opcode & IBV_WC_RECV)
        return OPCODE_RECEIVE;
    for (unsigned opcode = 0; opcode <= IBV_WR_TSO; opcode++)
        if (rdma_opcode(opcode)->completion == event->opcode)
            return opcode;
    return OPCODE_UNKNOWN;
}

static struct queue *queue_at(struct kernel_stats *stats, uint64_t address, uint32_t number)
{
    uint32_t *slot = map_slot(&stats->queue_at, address);
    /* The kernel may put a new queue pair where a destroyed one was. */
    if (!*slot || stats->queues.items[*slot - 1]->number != number) {
        vector_push(&stats->queues, xcalloc(1, sizeof(struct queue)))->number = number;
        *slot = (uint32_t)stats->queues.count;
    }
    return stats->queues.items[*slot - 1];
}

static struct queue *qp_of(struct kernel_stats *stats, const struct kernel_event *event)
{
    struct queue *qp = queue_at(stats, event->qp, event->qp_number);
    qp->type = event->qp_type;
    qp->device = qp->device ?: xstrndup(event->device, sizeof(event->device));
    return qp;
}

static struct opcode_totals *totals_of(struct queue *qp, unsigned opcode)
{
    return qp->totals[opcode] = qp->totals[opcode] ?: xcalloc(1, sizeof(struct opcode_totals));
}

/* The module that posted, looking past the core's helpers such as rdma_rw_ctx_post. */
static char *user_of(const struct kernel_stats *stats, int32_t stack)
{
    OWNED(verbs_stack) verbs_stack frames = {0};
    stats->hooks.name_stack(stats->hooks.context, stack, false, &frames);
    const char *user = NULL;
    for (size_t i = 0; i < frames.count && frames.items[i].object; i++) {
        user = frames.items[i].object;
        if (!text_equal(user, "ib_core"))
            break;
    }
    return xstrdup(user ?: "the kernel");
}

static struct kernel_work_queue *posted_to(struct queue *queue, unsigned kind)
{
    return kind == KERNEL_SEND ? &queue->sends : &queue->receives;
}

static struct queue *poster_of(struct kernel_stats *stats, const struct kernel_event *event)
{
    return event->qp ? qp_of(stats, event) : queue_at(stats, event->srq, 0);
}

static void add_post(struct kernel_stats *stats, const struct kernel_event *event)
{
    struct queue *queue = poster_of(stats, event);
    struct kernel_work_queue *work = posted_to(queue, event->kind);
    struct pending post = {event->wr_id, event->request, event->time, 0,
                           event->stack, OPCODE_RECEIVE, true};
    queue->user = queue->user ?: user_of(stats, event->stack);
    if (event->kind == KERNEL_SEND) {
        post.opcode = event->opcode < OPCODE_RECEIVE ? event->opcode : OPCODE_UNKNOWN;
        post.is_signalled = event->send_flags & IBV_SEND_SIGNALED;
        for (uint32_t i = 0; i < MIN(event->sge_count, KERNEL_EVENT_SGES); i++)
            post.bytes += event->sges[i].length;
        totals_of(queue, post.opcode)->operations++;
        totals_of(queue, post.opcode)->bytes += post.bytes;
    }
    work->first += work->posts.count - work->first >= MAX_PENDING;
    if (work->first > work->posts.count / 2) {
        vector_drop_front(&work->posts, work->first);
        work->first = 0;
    }
    vector_push(&work->posts, post);
}

/* Kernel users give one id to many requests, and a success is that of a signalled one. */
static struct pending *find_pending(const struct kernel_work_queue *work,
                                    const struct kernel_event *event)
{
    struct pending *first = NULL;
    for (size_t i = work->first; i < work->posts.count; i++) {
        struct pending *post = &work->posts.items[i];
        if (post->wr_id != event->wr_id)
            continue;
        if (post->is_signalled || event->status != IBV_WC_SUCCESS)
            return post;
        first = first ?: post;
    }
    return first;
}

/*
 * Takes the request out, with the unsignalled ones before it. Signalled ones stay: two CPUs can
 * pass the probe in one order and the driver's lock in the other.
 */
static bool take_pending(struct kernel_work_queue *work, const struct kernel_event *event,
                         struct pending *taken)
{
    struct pending *post = find_pending(work, event);
    if (!post)
        return false;
    *taken = *post;
    size_t kept = (size_t)(post - work->posts.items) + 1;
    for (size_t i = kept - 1; i-- > work->first;)
        if (work->posts.items[i].is_signalled)
            work->posts.items[--kept] = work->posts.items[i];
    work->first = kept;
    return true;
}

static bool take_request(struct kernel_stats *stats, struct queue *qp,
                         const struct kernel_event *event, struct pending *taken)
{
    struct queue *receiver = event->srq ? queue_at(stats, event->srq, 0) : qp;
    bool has_failed = event->status != IBV_WC_SUCCESS, is_receive = event->opcode & IBV_WC_RECV;
    return ((has_failed || !is_receive) && take_pending(&qp->sends, event, taken)) ||
           ((has_failed || is_receive) && take_pending(&receiver->receives, event, taken));
}

/* Counts one more case of it. */
static struct verbs_finding *finding_for(struct kernel_stats *stats, enum rule rule, int32_t stack,
                                         uint32_t status)
{
    uint32_t *slot = map_slot(&stats->finding_at, pair_key((uint32_t)stack, status));
    if (!*slot) {
        vector_push(&stats->findings,
                    summary_add_finding(stats->summary, rule_texts[rule].name, NULL));
        *slot = (uint32_t)stats->findings.count;
        stats->hooks.name_stack(stats->hooks.context, stack, true,
                                &(*vector_last(&stats->findings))->stack);
    }
    struct verbs_finding *finding = stats->findings.items[*slot - 1];
    finding->count++;
    finding->silenced +=
        is_silenced(stats->expected, rule, rule == RULE_ERROR_COMPLETION ? status : 0);
    return finding;
}

static void add_error(struct kernel_stats *stats, struct queue *qp,
                      const struct kernel_event *event, const struct pending *post)
{
    bool is_flush = event->status == IBV_WC_WR_FLUSH_ERR;
    if (is_flush && qp->first_error)
        qp->first_error->flushes++;
    /* With no error before it, a flush is how the kernel drains a queue pair. */
    if (is_flush)
        return;
    struct verbs_finding *finding =
        finding_for(stats, RULE_ERROR_COMPLETION, post->stack, event->status);
    qp->first_error = finding;
    if (finding->count > 1)
        return;
    const struct rdma_status *status = rdma_status_of(event->status);
    finding->message = xformat(
        "%s (%s, vendor error %#x) for %s%s on %s 0x%x of %s",
        rdma_status_short_name(event->status), status ? status->words : "no known status",
        event->vendor_error, post->time ? opcode_name(post->opcode) : "a request",
        post->time ? "" : " that was posted unseen", type_name(qp->type), qp->number, qp->device);
    finding_explain_status(finding, event->status);
    if (!finding->silenced)
        stats->hooks.announce(stats->hooks.context, finding);
}

static void add_completion(struct kernel_stats *stats, const struct kernel_event *event)
{
    struct queue *qp = qp_of(stats, event);
    struct pending post = {.stack = -1, .opcode = (uint8_t)opcode_of_completion(event)};
    bool was_seen = take_request(stats, qp, event, &post);
    if (was_seen && !qp->user)
        qp->user = user_of(stats, post.stack);
    struct opcode_totals *totals = totals_of(qp, post.opcode);
    stats->summary->completions[MIN(event->status, RDMA_STATUS_COUNT)]++;
    totals->operations += !was_seen || post.opcode == OPCODE_RECEIVE;
    if (event->status != IBV_WC_SUCCESS) {
        totals->errors++;
        totals->bytes -= post.bytes;
        add_error(stats, qp, event, &post);
        return;
    }
    if (post.opcode == OPCODE_RECEIVE)
        totals->bytes += event->byte_length;
    if (was_seen)
        latency_add(&totals->latency, event->time - post.time);
}

/* The bad request and the rest of its chain, which share its time, were never posted. */
static void withdraw(struct queue *queue, struct kernel_work_queue *work, uint64_t bad_request)
{
    size_t bad = work->posts.count;
    while (bad > work->first && work->posts.items[bad - 1].request != bad_request)
        bad--;
    if (bad-- == work->first)
        return;
    uint64_t time = work->posts.items[bad].time;
    size_t kept = bad;
    for (size_t i = bad; i < work->posts.count; i++) {
        const struct pending *post = &work->posts.items[i];
        if (post->time != time) {
            work->posts.items[kept++] = *post;
        } else if (post->opcode != OPCODE_RECEIVE) {
            totals_of(queue, post->opcode)->operations--;
            totals_of(queue, post->opcode)->bytes -= post->bytes;
        }
    }
    work->posts.count = kept;
}

static void add_refusal(struct kernel_stats *stats, const struct kernel_event *event)
{
    unsigned kind = event->kind - KERNEL_REFUSED;
    struct queue *queue = poster_of(stats, event);
    withdraw(queue, posted_to(queue, kind), event->request);
    struct verbs_finding *finding =
        finding_for(stats, RULE_POST_REFUSED, event->stack, event->status);
    if (finding->count > 1)
        return;
    finding->message =
        xformat("the driver refused a %s: %s", kind == KERNEL_SEND ? "send" : "receive",
                strerror(-(int32_t)event->status));
    finding->fix = xstrdup(rule_texts[RULE_POST_REFUSED].fix);
    if (!finding->silenced)
        stats->hooks.announce(stats->hooks.context, finding);
}

struct kernel_stats *kernel_stats_new(struct kernel_stats_hooks hooks, silence expected,
                                      struct verbs_summary *summary)
{
    struct kernel_stats stats = {.hooks = hooks, .expected = expected, .summary = summary};
    return xmemdup(&stats, sizeof(stats));
}

void kernel_stats_add(struct kernel_stats *stats, const struct kernel_event *event)
{
    if (event->kind == KERNEL_COMPLETION)
        add_completion(stats, event);
    else if (event->kind >= KERNEL_REFUSED)
        add_refusal(stats, event);
    else
        add_post(stats, event);
}

void kernel_stats_forget_pending(struct kernel_stats *stats)
{
    vector_each(queue, &stats->queues) {
        (*queue)->sends.first = (*queue)->sends.posts.count;
        (*queue)->receives.first = (*queue)->receives.posts.count;
    }
}

static int by_owner(const void *left, const void *right)
{
    const struct verbs_traffic *a = left, *b = right;
    return strcmp(a->owner, b->owner) ?: COMPARE(a->number, b->number)
                                           ?: strcmp(a->opcode, b->opcode);
}

void kernel_stats_finish(struct kernel_stats *stats)
{
    vector_each(each, &stats->queues)
        for (unsigned opcode = 0; opcode < OPCODE_COUNT; opcode++) {
            const struct queue *qp = *each;
            const struct opcode_totals *totals = qp->totals[opcode];
            if (!totals || !totals->operations)
                continue;
            struct verbs_traffic traffic = {
                .owner = xformat("%s on %s", qp->user ?: "an unknown user", qp->device),
                .kind = type_name(qp->type),
                .number = qp->number,
                .opcode = opcode_name(opcode),
                .operations = totals->operations,
                .bytes = totals->bytes,
                .errors = totals->errors,
            };
            traffic_set_latency(&traffic, &totals->latency, 1);
            vector_push(&stats->summary->traffic, traffic);
        }
    vector_sort(&stats->summary->traffic, by_owner);
}

void kernel_stats_free(struct kernel_stats *stats)
{
    if (!stats)
        return;
    vector_each(each, &stats->queues) {
        struct queue *queue = *each;
        for (unsigned opcode = 0; opcode < OPCODE_COUNT; opcode++)
            free(queue->totals[opcode]);
        vector_free(&queue->sends.posts);
        vector_free(&queue->receives.posts);
        free(queue->device);
        free(queue->user);
        free(queue);
    }
    vector_free(&stats->queues);
    vector_free(&stats->findings);
    map_cleanup(&stats->queue_at);
    map_cleanup(&stats->finding_at);
    free(stats);
}
