/* The error completion of mlx5 adapters: its layout, and what its codes mean. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MLX5_ERROR_CQE_SIZE = 64, MLX5_ERROR_CQE_ROW = 16, MLX5_UNKNOWN = -1 };
enum mlx5_side { MLX5_SIDE_UNKNOWN, MLX5_REQUESTER, MLX5_RESPONDER };

/* A number is MLX5_UNKNOWN until something gives it. */
struct mlx5_error {
    enum mlx5_side side;
    int32_t syndrome, vendor_syndrome, hardware_syndrome, hardware_syndrome_type;
    int32_t qpn, wqe_counter, wqe_opcode;
};

struct mlx5_error mlx5_error_unknown(void);
/* The last 16 bytes hold all that is public. False if they are not an error completion's. */
bool mlx5_error_decode(const uint8_t last_row[MLX5_ERROR_CQE_ROW], struct mlx5_error *error);
enum mlx5_side mlx5_side_of_cqe_opcode(unsigned opcode);
/* NULL if unknown. */
const char *mlx5_side_name(enum mlx5_side side);

/* The ibv_wc status that the driver makes of a syndrome, and the reverse (or MLX5_UNKNOWN). */
unsigned mlx5_status_of_syndrome(unsigned syndrome);
int mlx5_syndrome_of_status(unsigned status);

/* NULL and MLX5_UNKNOWN for an opcode that is not in the drivers' headers. */
const char *mlx5_wqe_opcode_name(int opcode);
int mlx5_wqe_opcode_named(const char *name);

/* What public reports say about this vendor syndrome beside this syndrome; NULL for most. */
const char *mlx5_vendor_hint(const struct mlx5_error *error);
