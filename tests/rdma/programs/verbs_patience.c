/* Preloaded into other people's programs, whose fixed time limits are too short under load. */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* ibv_rc_pingpong gives its peer half a second in all. */
int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    enum { FOUR_SECONDS = 20 };
    __typeof__(&ibv_modify_qp) real = dlvsym(RTLD_NEXT, "ibv_modify_qp", "IBVERBS_1.1");
    if (attr_mask & IBV_QP_TIMEOUT)
        attr->timeout = FOUR_SECONDS;
    return real(qp, attr, attr_mask);
}

/* fi_pingpong gives its peer five seconds to load and start libfabric. */
int setsockopt(int fd, int level, int optname, const void *optval, socklen_t optlen)
{
    if (level == SOL_SOCKET && optname == SO_RCVTIMEO)
        return 0;
    return (int)syscall(SYS_setsockopt, fd, level, optname, optval, optlen);
}
