#include "rdma/softdev/device/qp.h"

#include "rdma/softdev/device/address.h"
#include "rdma/softdev/device/cq.h"
#include "rdma/softdev/device/engine/progress.h"
#include "rdma/softdev/device/entries.h"
#include "rdma/softdev/device/gsi.h"
#include "rdma/softdev/device/lifetime.h"
#include "rdma/softdev/device/post.h"
#include "rdma/softdev/transport/queue_pair.h"
#include "rdma/spec/qp_move.h"

#include <sys/param.h>

enum {
    KNOWN_MASK =
        IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
};

struct ibv_srq *roce_ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init)
{
    struct ibv_srq_attr *attr = &init->attr;
    if (!attr->max_wr || attr->max_wr > MAX_QUEUE_DEPTH || attr->max_sge > ROCE_MAX_SGE)
        return refused(EINVAL);
    attr->max_sge = MAX(attr->max_sge, 1);
    struct shared_queue *srq = xcalloc(1, sizeof(*srq));
    srq->verbs =
        (struct ibv_srq){.context = pd->context, .srq_context = init->srq_context, .pd = pd};
    receive_queue_init(&srq->queue, pd, attr->max_wr, attr->max_sge);
    DEVICE_SCOPE();
    domain_of(pd)->users++;
    return &srq->verbs;
}

int roce_ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask)
{
    struct receive_queue *queue = &((struct shared_queue *)srq)->queue;
    DEVICE_SCOPE();
    uint32_t capacity = mask & IBV_SRQ_MAX_WR ? attr->max_wr : queue->capacity;
    uint32_t limit = mask & IBV_SRQ_LIMIT ? attr->srq_limit : queue->limit;
    if ((mask & ~(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT)) || capacity < MAX(queue->count, 1) ||
        capacity > MAX_QUEUE_DEPTH || limit > capacity)
        return reported(EINVAL);
    if (capacity != queue->capacity)
        receive_queue_resize(queue, capacity);
    queue->limit = limit;
    return 0;
}

int roce_ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
    const struct receive_queue *queue = &((struct shared_queue *)srq)->queue;
    DEVICE_SCOPE();
    *attr = (struct ibv_srq_attr){queue->capacity, queue->max_sge, queue->limit};
    return 0;
}

int roce_ibv_destroy_srq(struct ibv_srq *verbs)
{
    struct shared_queue *srq = (struct shared_queue *)verbs;
    DEVICE_SCOPE();
    if (srq->users)
        return reported(EBUSY);
    settle_events(verbs->context, &verbs->events_completed, &srq->events_taken);
    domain_of(verbs->pd)->users--;
    receive_queue_cleanup(&srq->queue);
    free(srq);
    return 0;
}

static uint64_t send_ops_for(enum ibv_qp_type type)
{
    uint64_t send_ops = 0;
    for (int i = 0; i < RDMA_OPCODE_LIMIT; i++)
        if (rdma_opcode_suits(&rdma_opcodes[i], type))
            send_ops |= rdma_opcodes[i].send_ops_flag;
    return send_ops & ROCE_SEND_OPS;
}

static int check_wishes(const struct ibv_qp_init_attr_ex *attr)
{
    enum ibv_qp_type type = attr->qp_type;
    const struct ibv_qp_cap *cap = &attr->cap;
    if (!qp_moves_known(type) && type != IBV_QPT_DRIVER)
        return EINVAL;
    if ((type != IBV_QPT_RC && type != IBV_QPT_UC && type != IBV_QPT_UD) ||
        (attr->comp_mask & ~KNOWN_MASK) ||
        ((attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS) && attr->create_flags) ||
        ((attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) &&
         (attr->send_ops_flags & ~send_ops_for(type))))
        return EOPNOTSUPP;
    if (!(attr->comp_mask & IBV_QP_INIT_ATTR_PD) || !attr->pd || !attr->send_cq || !attr->recv_cq ||
        attr->send_cq->context != attr->pd->context ||
        attr->recv_cq->context != attr->pd->context || cap->max_send_wr > MAX_QUEUE_DEPTH ||
        cap->max_send_sge > ROCE_MAX_SGE || cap->max_inline_data > MAX_INLINE_DATA ||
        (!attr->srq && (cap->max_recv_wr > MAX_QUEUE_DEPTH || cap->max_recv_sge > ROCE_MAX_SGE)))
        return EINVAL;
    return 0;
}

static void count_as_user(const struct ibv_qp *qp, int change)
{
    domain_of(qp->pd)->users += change;
    cq_count_users(qp->send_cq, change);
    cq_count_users(qp->recv_cq, change);
    if (qp->srq)
        ((struct shared_queue *)qp->srq)->users += change;
}

static struct ibv_qp *create(struct ibv_qp_init_attr_ex *attr, bool management)
{
    int error = check_wishes(attr);
    if (error)
        return refused(error);
    DEVICE_SCOPE();
    if (!device_start())
        return NULL;
    if (management && device.transport.management)
        return refused(EBUSY);
    if (device.transport.queue_pairs.count >= MAX_OBJECTS)
        return refused(ENOMEM);

    struct ibv_qp_cap *cap = &attr->cap;
    cap->max_send_sge = MAX(cap->max_send_sge, 1);
    /* rdma_rxe also grants the room of the scatter list, and rdma_xclient relies on it. */
    cap->max_inline_data = MAX(cap->max_inline_data, cap->max_send_sge * sizeof(struct ibv_sge));
    cap->max_recv_sge = attr->srq ? 0 : MAX(cap->max_recv_sge, 1);
    cap->max_recv_wr = attr->srq ? 0 : cap->max_recv_wr;
    struct qp_shape shape = {
        .type = attr->qp_type,
        .domain = attr->pd,
        .cap = *cap,
        .shared_receives = attr->srq ? &((struct shared_queue *)attr->srq)->queue : NULL,
        .signals_all = attr->sq_sig_all,
        .management = management,
    };
    struct soft_qp *qp = xcalloc(1, sizeof(*qp));
    qp_init(&qp->pair, &device.transport, &shape);
    qp->ordinal = device.queue_pairs_made++;
    qp->verbs.qp_base = (struct ibv_qp){.context = attr->pd->context,
                                        .qp_context = attr->qp_context,
                                        .pd = attr->pd,
                                        .send_cq = attr->send_cq,
                                        .recv_cq = attr->recv_cq,
                                        .srq = attr->srq,
                                        .handle = qp->pair.number,
                                        .qp_num = qp->pair.number,
                                        .qp_type = attr->qp_type,
                                        .mutex = PTHREAD_MUTEX_INITIALIZER};
    if (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
        post_enable_builders(qp, attr->send_ops_flags);
    if (management) {
        qp->pair.attr.qp_state = qp->verbs.qp_base.state = IBV_QPS_RTS;
        qp->pair.attr.qkey = GSI_QKEY;
    }
    count_as_user(&qp->verbs.qp_base, 1);
    return &qp->verbs.qp_base;
}

static struct ibv_qp *create_classic(struct ibv_pd *pd, struct ibv_qp_init_attr *attr,
                                     bool management)
{
    struct ibv_qp_init_attr_ex extended = {.qp_context = attr->qp_context,
                                           .send_cq = attr->send_cq,
                                           .recv_cq = attr->recv_cq,
                                           .srq = attr->srq,
                                           .cap = attr->cap,
                                           .qp_type = management ? IBV_QPT_UD : attr->qp_type,
                                           .sq_sig_all = attr->sq_sig_all,
                                           .comp_mask = IBV_QP_INIT_ATTR_PD,
                                           .pd = pd};
    struct ibv_qp *qp = create(&extended, management);
    attr->cap = extended.cap;
    return qp;
}

struct ibv_qp *roce_ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
    return create_classic(pd, attr, false);
}

struct ibv_qp *roce_create_gsi_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attributes)
{
    return create_classic(pd, attributes, true);
}

static struct ibv_qp *create_extended(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
    (void)context;
    return create(attr, false);
}

struct ibv_qp_ex *roce_ibv_qp_to_qp_ex(struct ibv_qp *verbs)
{
    struct soft_qp *qp = (struct soft_qp *)verbs;
    return qp->batch ? &qp->verbs : NULL;
}

int roce_ibv_modify_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attr, int mask)
{
    struct soft_qp *qp = (struct soft_qp *)verbs;
    DEVICE_SCOPE();
    if (qp->pair.number != MANAGEMENT_QP &&
        numbers_find(&device.transport.queue_pairs, qp->pair.number) != &qp->pair)
        return reported(EIO); /* it stayed with the parent, or its context was closed */
    if ((mask & IBV_QP_STATE) && (attr->qp_state == IBV_QPS_ERR || attr->qp_state == IBV_QPS_RESET))
        device_take_leave(qp, NULL);
    int error = qp_modify(&qp->pair, attr, mask);
    if (error && (mask & IBV_QP_AV))
        explain_ah_attr(&attr->ah_attr);
    if (!error && (mask & IBV_QP_STATE))
        verbs->state = attr->qp_state;
    if (!error && (mask & IBV_QP_STATE) && attr->qp_state == IBV_QPS_RESET) {
        /* As Mellanox's drivers do, and rdma-core's tests expect. */
        cq_drop_completions_of(verbs->send_cq, verbs->qp_num);
        cq_drop_completions_of(verbs->recv_cq, verbs->qp_num);
    }
    progress_push();
    return reported(error);
}

int roce_ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
                      struct ibv_qp_init_attr *init)
{
    const struct queue_pair *pair = &((struct soft_qp *)qp)->pair;
    DEVICE_SCOPE();
    *attr = pair->attr;
    attr->cur_qp_state = attr->qp_state;
    attr->sq_psn = pair->requester.unsent & PSN_MASK;
    attr->rq_psn = pair->responder.expected & PSN_MASK;
    *init = (struct ibv_qp_init_attr){.qp_context = qp->qp_context,
                                      .send_cq = qp->send_cq,
                                      .recv_cq = qp->recv_cq,
                                      .srq = qp->srq,
                                      .cap = attr->cap,
                                      .qp_type = qp->qp_type,
                                      .sq_sig_all = pair->signals_all};
    if (mask & IBV_QP_STATE)
        qp->state = attr->qp_state;
    return 0;
}

int roce_ibv_destroy_qp(struct ibv_qp *verbs)
{
    struct soft_qp *qp = (struct soft_qp *)verbs;
    DEVICE_SCOPE();
    device_take_leave(qp, NULL);
    qp_detach(&qp->pair);
    progress_push();
    settle_events(verbs->context, &verbs->events_completed, &qp->events_taken);
    count_as_user(verbs, -1);
    qp_cleanup(&qp->pair);
    free(qp->batch);
    free(qp);
    return 0;
}

void qp_fill_tables(struct verbs_context *context)
{
    context->create_qp_ex = create_extended;
}
