/* Calls after which a program can post, poll or make keys out of the checker's sight. */
#include "rdma/preload/state/objects.h"

#define BYPASS(name, what)                                                                   \
    EXPORT any_function bypass_##name __asm__(#name);                                        \
    uintptr_t bypass_##name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, \
                            uintptr_t f)                                                     \
    {                                                                                        \
        if (!is_inside_call())                                                               \
            process_bypass("calls " #name ": " what);                                        \
        return NEXT_AS(any_function *, #name)(a, b, c, d, e, f);                             \
    }

#define DIRECT "what it posts and polls through the vendor's library is out of sight"
#define DEVX "what it does through DEVX is out of sight"
#define KEYS "keys that are made elsewhere cannot be checked"

BYPASS(mlx5dv_init_obj, DIRECT)
BYPASS(mlx5dv_create_qp, DIRECT)
BYPASS(mlx5dv_create_cq, DIRECT)
BYPASS(mlx5dv_create_wq, DIRECT)
BYPASS(mlx5dv_qp_ex_from_ibv_qp_ex, DIRECT)
BYPASS(mlx5dv_create_mkey, KEYS)
BYPASS(mlx5dv_devx_obj_create, DEVX)
BYPASS(mlx5dv_devx_general_cmd, DEVX)
BYPASS(mlx5dv_devx_umem_reg, DEVX)
BYPASS(mlx4dv_init_obj, DIRECT)
BYPASS(mlx4dv_create_qp, DIRECT)
BYPASS(efadv_create_driver_qp, DIRECT)
BYPASS(efadv_create_qp_ex, DIRECT)
BYPASS(efadv_create_cq, DIRECT)
BYPASS(ibv_import_pd, KEYS)
BYPASS(ibv_import_mr, KEYS)
