// Verbs behind a library of wrappers, which this file also is, and behind the standard library.
#include <infiniband/verbs.h>
#include <memory>
#include <vector>

int post(ibv_qp *qp, ibv_recv_wr *wr, ibv_recv_wr **bad);

#ifdef LIBRARY
int post(ibv_qp *qp, ibv_recv_wr *wr, ibv_recv_wr **bad)
{
    return ibv_post_recv(qp, wr, bad); // posted
}
#else
int main()
{
    ibv_device **devices = ibv_get_device_list(nullptr);
    ibv_context *context = ibv_open_device(devices[0]);
    ibv_pd *pd = ibv_alloc_pd(context);
    ibv_qp_init_attr shape = {};
    shape.send_cq = shape.recv_cq = ibv_create_cq(context, 8, nullptr, nullptr, 0);
    shape.cap = {4, 4, 1, 1, 0};
    shape.qp_type = IBV_QPT_UD;
    ibv_qp *qp = ibv_create_qp(pd, &shape);
    std::vector<char> buffer;
    buffer.reserve(1 << 20);
    ibv_mr *mr = ibv_reg_mr(pd, buffer.data(), 64, IBV_ACCESS_LOCAL_WRITE);
    ibv_sge entry = {reinterpret_cast<uintptr_t>(mr->addr), 64, mr->lkey};
    ibv_recv_wr wr = {1, nullptr, &entry, 1}, *bad;
    post(qp, &wr, &bad); // too early
    ibv_qp_attr attr = {};
    attr.qp_state = IBV_QPS_INIT;
    attr.port_num = 1;
    ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_QKEY);
    post(qp, &wr, &bad);
    buffer.reserve(2 << 20); // moved
    std::unique_ptr<ibv_pd, int (*)(ibv_pd *)> owner(pd, ibv_dealloc_pd);
    owner.reset(); // still needed
    return 1;
}
#endif
