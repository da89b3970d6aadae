#include "rdma/checker/peer.h"

#include "rdma/checker/session.h"
#include "rdma/spec/qp_move.h"

/* One error, seen from both sides. */
struct inquiry {
    struct stack_names *names;
    struct verbs_finding *finding;
    uint64_t time;
    const struct shared_qp *ours;
    struct shared_state *shared; /* the peer's */
    struct shared_qp theirs;
    bool points_back, is_live;
};

static bool has_gid(const struct shared_qp *qp)
{
    return qp->peer_gid.global.subnet_prefix | qp->peer_gid.global.interface_id;
}

/* Whether `from` sends to the port of `to`. */
static bool reaches(const struct shared_qp *from, const struct shared_state *shared,
                    const struct shared_qp *to)
{
    if (!to->port || to->port > shared_last(&shared->ports))
        return false;
    const struct shared_port *port = &shared->ports.items[to->port];
    if (!has_gid(from))
        return from->peer_lid && from->peer_lid == port->lid;
    for (size_t i = 0; i < PORT_GIDS; i++)
        if (!memcmp(&port->gids[i], &from->peer_gid, sizeof(union ibv_gid)))
            return true;
    return false;
}

/* Numbers are used again, so a QP must have existed when ours did. One connected to ours is best.
 */
static bool take_if_better(struct inquiry *inquiry, const struct shared_state *own,
                           const struct shared_state *shared, const struct shared_qp *qp,
                           bool is_live)
{
    const struct shared_qp *ours = inquiry->ours;
    uint64_t end = qp->ended.time ?: shared->ended_at;
    if (qp->number != ours->peer_number || qp->made.time > ours->connected.time ||
        (end && end < ours->made.time) || !reaches(ours, shared, qp))
        return false;
    bool points_back = qp->peer_number == ours->number && reaches(qp, own, ours);
    if ((!end && !is_live && !points_back) || points_back < inquiry->points_back ||
        (points_back == inquiry->points_back && qp->made.time < inquiry->theirs.made.time))
        return false;
    inquiry->theirs = *qp;
    inquiry->points_back = points_back;
    inquiry->is_live = is_live;
    return true;
}

static void find_peer(struct inquiry *inquiry, const struct shared_state *own)
{
    OWNED(strings) string_vector paths = {0};
    shared_states_list(NULL, &paths);
    vector_each(path, &paths) {
        OWNED(shared_state_close) struct shared_state *shared = shared_state_open(*path);
        bool is_live = shared_state_is_live(*path), is_better = false;
        if (!shared)
            continue;
        shared_each(qp, &shared->qps) is_better |=
            take_if_better(inquiry, own, shared, qp, is_live);
        if (is_better) {
            shared_state_close(inquiry->shared);
            inquiry->shared = TAKE(shared);
        }
    }
}

/* Adds "TEXT at PLACE, 3 ms earlier (PROGRAM, pid N)". Always true. */
static PRINTF_LIKE(3) bool give(const struct inquiry *inquiry, struct shared_event event,
                                const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    OWNED(free) char *text = xvformat(format, arguments);
    va_end(arguments);
    verbs_stack stack = stack_of_site(inquiry->names, inquiry->shared, event.site);
    OWNED(free) char *place = verbs_stack_place(&stack);
    OWNED(free) char *program = shared_text(inquiry->shared->program);
    OWNED(free)
    char *when =
        event.time && event.time < inquiry->time
            ? xformat(", %s earlier", text_of_duration((double)(inquiry->time - event.time)).text)
            : NULL;
    vector_push(
        &inquiry->finding->remarks,
        {xformat("%s%s%s%s (%s, pid %d)", text, event.site ? " at " : "", event.site ? place : "",
                 when ?: "", program ?: "a program", inquiry->shared->pid),
         stack, true});
    return true;
}

static struct shared_event at(uint32_t site)
{
    return (struct shared_event){.site = site};
}

static bool came_before(const struct inquiry *inquiry, struct shared_event event)
{
    return event.time && event.time <= inquiry->time;
}

static const char *right_name(unsigned access)
{
    return access == IBV_ACCESS_REMOTE_WRITE  ? "IBV_ACCESS_REMOTE_WRITE"
           : access == IBV_ACCESS_REMOTE_READ ? "IBV_ACCESS_REMOTE_READ"
                                              : "IBV_ACCESS_REMOTE_ATOMIC";
}

static bool qp_lacks_right(const struct inquiry *inquiry, unsigned right)
{
    const struct shared_qp *qp = &inquiry->theirs;
    return right & ~qp->access &&
           give(inquiry, at(qp->access_site), "qp_access_flags of QP %#x lack %s; they were set",
                qp->number, right_name(right));
}

static const struct shared_region *region_with(const struct inquiry *inquiry, uint32_t rkey)
{
    const struct shared_region *best = NULL;
    shared_each(region, &inquiry->shared->regions)
    {
        if (region->rkey != rkey || !came_before(inquiry, region->made))
            continue;
        int is_nearer = best ? (region->context == inquiry->theirs.context) -
                                   (best->context == inquiry->theirs.context)
                             : 1;
        if (is_nearer > 0 || (!is_nearer && region->made.time > best->made.time))
            best = region;
    }
    return best;
}

/* The end of a region comes last: a peer may tidy up between an error and its being polled. */
static bool explain_access(const struct inquiry *inquiry, const struct shared_request *request,
                           unsigned right)
{
    uint32_t rkey = request->rkey;
    const struct shared_region *region = region_with(inquiry, rkey);
    if (!region)
        return qp_lacks_right(inquiry, right) ||
               (!*inquiry->shared->bypasses[0] && !inquiry->shared->is_full &&
                give(inquiry, at(0), "no region there has rkey %#x", rkey));
    bool is_window = region->kind == REGION_WINDOW;
    const char *made = is_window ? "bound" : "registered";
    uint64_t offset = request->remote_address - region->start;
    if (region->access & IBV_ACCESS_ZERO_BASED && request->remote_address < region->length)
        offset = request->remote_address;
    if (region->domain != inquiry->theirs.domain && region->domain && inquiry->theirs.domain)
        return give(inquiry, at(region->made.site),
                    "rkey %#x is of another protection domain than QP %#x; it was %s", rkey,
                    inquiry->theirs.number, made);
    if (offset > region->length || request->length > region->length - offset)
        return give(inquiry, at(region->made.site),
                    "%u bytes at %#" PRIx64 " lie outside rkey %#x, which is %" PRIu64
                    " bytes at %#" PRIx64 ", %s",
                    request->length, request->remote_address, rkey, region->length, region->start,
                    made);
    if (right & ~region->access)
        return give(inquiry, at(region->made.site), "rkey %#x lacks %s; it was %s", rkey,
                    right_name(right), made);
    return qp_lacks_right(inquiry, right) || (came_before(inquiry, region->ended) &&
                                              give(inquiry, region->ended, "rkey %#x was %s", rkey,
                                                   is_window ? "invalidated" : "deregistered"));
}

static bool explain_own_error(const struct inquiry *inquiry)
{
    const struct shared_qp *qp = &inquiry->theirs;
    return qp->failed.time && qp->failed_status != IBV_WC_RETRY_EXC_ERR &&
           give(inquiry, at(qp->failed.site), "QP %#x got %s for the request posted", qp->number,
                rdma_status_short_name(qp->failed_status));
}

static bool explain_silence(const struct inquiry *inquiry)
{
    const struct shared_qp *qp = &inquiry->theirs, *ours = inquiry->ours;
    struct shared_event exit = {.time = inquiry->shared->ended_at};
    if (qp->connected.time && qp->peer_number != ours->number)
        return give(inquiry, at(qp->connected.site),
                    "QP %#x sends to QP %#x, not to this QP %#x; dest_qp_num was set", qp->number,
                    qp->peer_number, ours->number);
    if (qp->connected.time && qp->receive_psn != ours->send_psn)
        return give(inquiry, at(qp->connected.site),
                    "this side's sq_psn is %#x, but rq_psn was set to %#x", ours->send_psn,
                    qp->receive_psn);
    if (came_before(inquiry, qp->failed) && explain_own_error(inquiry))
        return true;
    if (qp->state < IBV_QPS_RTR || (qp->state == IBV_QPS_ERR && qp->moved_to == IBV_QPS_ERR))
        return give(inquiry, qp->moved, "QP %#x cannot answer: it was moved to %s", qp->number,
                    qp_state_name(qp->state));
    if (came_before(inquiry, qp->ended))
        return give(inquiry, qp->ended, "QP %#x was destroyed", qp->number);
    return !inquiry->is_live && exit.time <= inquiry->time &&
           give(inquiry, exit, "the process %s", inquiry->shared->has_exited ? "exited" : "died");
}

static bool explain(const struct inquiry *inquiry, unsigned status,
                    const struct shared_request *request)
{
    const struct shared_qp *qp = &inquiry->theirs;
    const struct rdma_opcode *opcode = rdma_opcode(request->opcode);
    unsigned right = opcode ? opcode->remote_access : 0;
    bool is_send = opcode && opcode->takes_receive && !right;
    switch (status) {
    case IBV_WC_REM_ACCESS_ERR:
        return right && request->length && explain_access(inquiry, request, right);
    case IBV_WC_REM_INV_REQ_ERR:
    case IBV_WC_REM_OP_ERR:
        if (qp_lacks_right(inquiry, right))
            return true;
        if (is_send && qp->latest_receive.site && qp->latest_receive.length < request->length)
            return give(inquiry, at(qp->latest_receive.site),
                        "its latest receive holds only %u bytes; it was posted",
                        qp->latest_receive.length);
        if (qp->path_mtu != inquiry->ours->path_mtu &&
            request->length > 128U << (MIN(qp->path_mtu, inquiry->ours->path_mtu) & 7))
            return give(inquiry, at(qp->connected.site),
                        "its path_mtu differs from this side's; it was set");
        return explain_own_error(inquiry);
    case IBV_WC_RNR_RETRY_EXC_ERR:
        return qp->latest_receive.site
                   ? give(inquiry, at(qp->latest_receive.site),
                          "QP %#x had no receive left; the latest was posted", qp->number)
                   : give(inquiry, at(qp->made.site), "QP %#x had no receive posted; it was made",
                          qp->number);
    case IBV_WC_LOC_LEN_ERR:
    case IBV_WC_LOC_QP_OP_ERR: /* which rdma_rxe gives for a short receive */
        return request->opcode == OPCODE_RECEIVE && qp->latest_send.length > request->length &&
               give(inquiry, at(qp->latest_send.site),
                    "its latest request has %u bytes; it was posted", qp->latest_send.length);
    case IBV_WC_WR_FLUSH_ERR:
        return explain_own_error(inquiry);
    case IBV_WC_RETRY_EXC_ERR:
        return explain_silence(inquiry);
    default:
        return false;
    }
}

int peer_explain(struct stack_names *names, const struct shared_state *shared,
                 const struct shared_finding *error, struct verbs_finding *finding)
{
    const struct shared_failure *failure = &error->failure;
    struct inquiry inquiry = {
        .names = names, .finding = finding, .time = error->time, .ours = &failure->qp};
    if (failure->qp.connected.time)
        find_peer(&inquiry, shared);
    OWNED(shared_state_close) struct shared_state *peer = inquiry.shared;
    for (uint32_t i = 0; peer && i < MIN(failure->suspect_count, MAX_SUSPECTS); i++)
        if (explain(&inquiry, error->status, &failure->suspects[i]))
            return (int)i;
    return -1;
}

unsigned peer_failed_status(const struct shared_state *shared, const struct shared_finding *error)
{
    struct inquiry inquiry = {.time = error->time, .ours = &error->failure.qp};
    if (error->failure.qp.connected.time)
        find_peer(&inquiry, shared);
    shared_state_close(inquiry.shared);
    return inquiry.theirs.failed.time ? inquiry.theirs.failed_status : 0;
}
