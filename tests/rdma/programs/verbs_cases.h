/* For programs whose arguments name the cases to run, each on a device that is opened for it. */
#pragma once

#include "verbs_rig.h"

static struct side a, b;

static inline void connect_sides(enum ibv_qp_type type)
{
    a = make_side(type);
    b = make_side(type);
    join(&a, &b);
}

/* Begins a batch of signalled writes. */
static inline struct ibv_qp_ex *connect_extended(void)
{
    struct ibv_cq_ex *cq =
        ibv_create_cq_ex(context, &(struct ibv_cq_init_attr_ex){.cqe = 16 * DEPTH});
    a = make_side_on(ibv_cq_ex_to_cq(cq), NULL, IBV_QPT_RC, IBV_QP_EX_WITH_RDMA_WRITE);
    b = make_side(IBV_QPT_RC);
    join(&a, &b);
    struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(a.qp);
    ibv_wr_start(qp);
    qp->wr_id = 5;
    qp->wr_flags = IBV_SEND_SIGNALED;
    return qp;
}

/* More signalled writes than the send queue holds. */
static inline struct ibv_send_wr *long_list(void)
{
    static struct ibv_sge entry;
    static struct ibv_send_wr list[3 * DEPTH];
    entry = entry_of(&a, 8);
    for (int i = 0; i < 3 * DEPTH; i++) {
        list[i] = request(IBV_WR_RDMA_WRITE, &entry, &b);
        list[i].next = i + 1 < 3 * DEPTH ? &list[i + 1] : NULL;
    }
    return list;
}

struct named_case {
    const char *name;
    void (*run)(void);
};

#define CASE(function)                       \
    {                                        \
        .name = #function, .run = (function) \
    }

/* Both lists end with zeroes. */
static inline int run_cases(const struct named_case *cases, char **names)
{
    for (; *names; names++) {
        const struct named_case *chosen = cases;
        while (strcmp(chosen->name, *names) != 0)
            MUST((++chosen)->name);
        open_device();
        chosen->run();
        free_side(&a);
        free_side(&b);
        close_device();
    }
    return 0;
}
