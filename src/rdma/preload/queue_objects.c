/* Making and destroying completion queues, shared receive queues and queue pairs. */
#include "rdma/preload/state/queues.h"
#include "rdma/spec/qp_move.h"

static struct retired retired_qps;

static void forget_qps(void)
{
    retired_qps = (struct retired){0};
}
ON_FORK(forget_qps)

EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
                                    struct ibv_comp_channel *channel, int comp_vector)
{
    CALL();
    struct ibv_cq *cq = NEXT(ibv_create_cq)(context, cqe, cq_context, channel, comp_vector);
    if (call_made(&call, cq))
        track(&call, xcalloc(1, sizeof(struct tracked_cq)), KIND_CQ, cq, context, USING(channel));
    return cq;
}

/* An extended CQ tells only what was asked for, so this asks for what the checker needs. */
static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
    CALL_AS("ibv_create_cq_ex");
    __auto_type create = context_for(context)->real_extended.create_cq_ex;
    uint64_t asked = attr->wc_flags;
    struct ibv_cq_init_attr_ex wider = {.cqe = attr->cqe,
                                        .cq_context = attr->cq_context,
                                        .channel = attr->channel,
                                        .comp_vector = attr->comp_vector,
                                        .wc_flags =
                                            asked | IBV_WC_EX_WITH_QP_NUM | IBV_WC_EX_WITH_BYTE_LEN,
                                        .comp_mask = attr->comp_mask};
    wider.flags = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS ? attr->flags : 0;
    wider.parent_domain = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD ? attr->parent_domain : NULL;
    bool can_widen = call.is_checked && attr->comp_mask < 2 * IBV_CQ_INIT_ATTR_MASK_PD;
    struct ibv_cq_ex *handle = can_widen ? create(context, &wider) : NULL;
    uint64_t told = handle ? wider.wc_flags : asked;
    handle = handle ?: create(context, attr);
    if (!call_made(&call, handle))
        return handle;
    struct tracked_cq *cq = xcalloc(1, sizeof(*cq));
    cq->may_overrun = wider.flags & IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN;
    cq->tells_qp = told & IBV_WC_EX_WITH_QP_NUM;
    cq->tells_length = told & IBV_WC_EX_WITH_BYTE_LEN;
    if (!cq->tells_qp)
        process_bypass("has a CQ that does not say which QP a completion is from");
    wrap_extended_polls(cq, handle);
    track(&call, cq, KIND_CQ, handle, context, USING(attr->channel, wider.parent_domain));
    return handle;
}

static struct ibv_srq *track_srq(const struct verbs_call *call, struct ibv_srq *handle,
                                 struct ibv_pd *pd, const struct ibv_srq_attr *attr, bool is_basic)
{
    static _Atomic uint32_t numbers;
    if (!call_made(call, handle))
        return handle;
    struct tracked_srq *srq = xcalloc(1, sizeof(*srq));
    srq->queue = (struct work_queue){.lock = &srq->lock,
                                     .handle = handle,
                                     .context = context_for(handle->context)->base.number,
                                     .domain = domain_number(pd),
                                     .type = TYPE_SRQ,
                                     .number = ++numbers,
                                     .is_followed = is_basic};
    queue_shape(&srq->queue, attr->max_wr, attr->max_sge);
    if (!is_basic)
        process_bypass("has an XRC or tag-matching SRQ, whose receives are not followed");
    track(call, srq, KIND_SRQ, handle, handle->context, USING(pd));
    return handle;
}

EXPORT struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
    CALL();
    return track_srq(&call, NEXT(ibv_create_srq)(pd, srq_init_attr), pd, &srq_init_attr->attr,
                     true);
}

static struct ibv_srq *create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *attr)
{
    CALL_AS("ibv_create_srq_ex");
    return track_srq(&call, context_for(context)->real_extended.create_srq_ex(context, attr),
                     attr->comp_mask & IBV_SRQ_INIT_ATTR_PD ? attr->pd : NULL, &attr->attr,
                     !(attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE) ||
                         attr->srq_type == IBV_SRQT_BASIC);
}

static void release_srq(void *srq, uint32_t site)
{
    (void)site;
    queue_release(&((struct tracked_srq *)srq)->queue);
}

EXPORT int ibv_destroy_srq(struct ibv_srq *srq)
{
    CALL();
    void *object = destroy_begin(&call, srq, KIND_SRQ);
    return destroy_end(&call, object, NEXT(ibv_destroy_srq)(srq), release_srq);
}

static void attach_queue(struct work_queue *queue, struct tracked_qp *qp, const struct ibv_cq *cq)
{
    static spin_lock lock_without_cq;
    struct tracked_cq *known = tracked(cq, KIND_CQ);
    *queue = (struct work_queue){.lock = known ? &known->lock : &lock_without_cq,
                                 .cq = known,
                                 .qp = qp,
                                 .context = qp->facts->context,
                                 .domain = qp->facts->domain,
                                 .type = qp->type,
                                 .number = qp->facts->number,
                                 .is_followed = known};
}

static struct shared_qp *new_facts(struct shared_qp facts)
{
    __auto_type qps = &process.shared->qps;
    LOCK_SCOPE(&process.objects_mutex);
    struct shared_qp *entry = &qps->items[retired_take(&retired_qps) ?: shared_add(qps, facts)];
    *entry = facts;
    return entry;
}

/* Fields that the QP's type does not use may hold anything. */
static struct tracked_qp *track_qp(const struct verbs_call *call, struct ibv_qp *handle,
                                   const struct ibv_pd *pd, const struct ibv_qp_init_attr *attr)
{
    if (!call_made(call, handle))
        return NULL;
    TRACE(call->caller, "  %s QP %#x", qp_type_name(attr->qp_type), handle->qp_num);
    bool sends = attr->qp_type != IBV_QPT_XRC_RECV;
    bool receives = sends && attr->qp_type != IBV_QPT_XRC_SEND;
    const struct ibv_cq *send_cq = sends ? attr->send_cq : NULL;
    const struct ibv_cq *receive_cq = receives ? attr->recv_cq : NULL;
    const struct ibv_srq *srq = receives ? attr->srq : NULL;
    struct tracked_qp *qp = xcalloc(1, sizeof(*qp));
    qp->facts = new_facts((struct shared_qp){.number = handle->qp_num,
                                             .type = attr->qp_type,
                                             .domain = domain_number(pd),
                                             .context = context_for(handle->context)->base.number,
                                             .made = event_now(call->site)});
    qp->type = attr->qp_type;
    qp->srq = tracked(srq, KIND_SRQ);
    qp->signals_all = attr->sq_sig_all;
    qp->max_inline = attr->cap.max_inline_data;
    attach_queue(&qp->sends, qp, send_cq);
    attach_queue(&qp->receives, qp, receive_cq);
    qp->sends.handle = qp->receives.handle = handle;
    queue_shape(&qp->sends, attr->cap.max_send_wr, attr->cap.max_send_sge);
    queue_shape(&qp->receives, attr->cap.max_recv_wr, attr->cap.max_recv_sge);
    track(call, qp, KIND_QP, handle, handle->context, USING(pd, send_cq, receive_cq, srq));
    LOCK_SCOPE(&process.objects_mutex);
    table_put(&qps_by_number, pair_key(qp->sends.context, handle->qp_num), (uintptr_t)qp);
    return qp;
}

EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    CALL();
    struct ibv_qp *handle = NEXT(ibv_create_qp)(pd, qp_init_attr);
    track_qp(&call, handle, pd, qp_init_attr);
    return handle;
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
    CALL_AS("ibv_create_qp_ex");
    struct ibv_qp *handle = context_for(context)->real_extended.create_qp_ex(context, attr);
    struct ibv_qp_init_attr common;
    memcpy(&common, attr, sizeof(common));
    struct tracked_qp *qp =
        track_qp(&call, handle, attr->comp_mask & IBV_QP_INIT_ATTR_PD ? attr->pd : NULL, &common);
    if (qp && attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
        wrap_extended_posts(qp, (struct ibv_qp_ex *)handle, attr->send_ops_flags);
    return handle;
}

static struct ibv_qp *open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr)
{
    CALL_AS("ibv_open_qp");
    struct ibv_qp *handle = context_for(context)->real_extended.open_qp(context, attr);
    track_qp(&call, handle, NULL, &(struct ibv_qp_init_attr){.qp_type = IBV_QPT_XRC_RECV});
    return handle;
}

static struct ibv_wq *create_wq(struct ibv_context *context, struct ibv_wq_init_attr *attr)
{
    process_bypass("calls ibv_create_wq: receives on such queues are out of sight");
    return context_for(context)->real_extended.create_wq(context, attr);
}

/* A poller finds a QP under its CQ's lock, so none holds it once both queues are released. */
static void release_qp(void *object, uint32_t site)
{
    struct tracked_qp *qp = object;
    table_remove(&qps_by_number, pair_key(qp->sends.context, qp->sends.number), (uintptr_t)qp);
    queue_release(&qp->sends);
    queue_release(&qp->receives);
    if (qp->srq && qp->is_connected)
        qp->srq->connected--;
    qp->facts->ended = event_now(site);
    if (qp->facts != process.shared->qps.items)
        vector_push(&retired_qps.indexes, (uint32_t)(qp->facts - process.shared->qps.items));
    extended_posts_free(qp->extended);
}

EXPORT int ibv_destroy_qp(struct ibv_qp *qp)
{
    CALL();
    void *object = destroy_begin(&call, qp, KIND_QP);
    return destroy_end(&call, object, NEXT(ibv_destroy_qp)(qp), release_qp);
}

void wrap_queues(struct verbs_context *extended)
{
    WRAP_EXTENDED(extended, create_cq_ex, create_cq_ex);
    WRAP_EXTENDED(extended, create_srq_ex, create_srq_ex);
    WRAP_EXTENDED(extended, create_qp_ex, create_qp_ex);
    WRAP_EXTENDED(extended, open_qp, open_qp);
    WRAP_EXTENDED(extended, create_wq, create_wq);
}
