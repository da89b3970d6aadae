#include "rdma/spec/mlx5_cqe.h"

#include "base/alloc.h"
#include "rdma/spec/status.h"

#include <string.h>

enum { OPCODE_REQUESTER_ERROR = 0xd, OPCODE_RESPONDER_ERROR = 0xe };

static const struct {
    uint8_t syndrome;
    unsigned status;
} statuses[] = {
    {0x01, RDMA_STATUS_LOC_LEN_ERR},    {0x02, RDMA_STATUS_LOC_QP_OP_ERR},
    {0x04, RDMA_STATUS_LOC_PROT_ERR},   {0x05, RDMA_STATUS_WR_FLUSH_ERR},
    {0x06, RDMA_STATUS_MW_BIND_ERR},    {0x10, RDMA_STATUS_BAD_RESP_ERR},
    {0x11, RDMA_STATUS_LOC_ACCESS_ERR}, {0x12, RDMA_STATUS_REM_INV_REQ_ERR},
    {0x13, RDMA_STATUS_REM_ACCESS_ERR}, {0x14, RDMA_STATUS_REM_OP_ERR},
    {0x15, RDMA_STATUS_RETRY_EXC_ERR},  {0x16, RDMA_STATUS_RNR_RETRY_EXC_ERR},
    {0x22, RDMA_STATUS_REM_ABORT_ERR},
};

static const char *const wqe_opcodes[] = {
    [0x00] = "NOP",
    [0x01] = "SEND_INVAL",
    [0x08] = "RDMA_WRITE",
    [0x09] = "RDMA_WRITE_IMM",
    [0x0a] = "SEND",
    [0x0b] = "SEND_IMM",
    [0x0e] = "LSO",
    [0x10] = "RDMA_READ",
    [0x11] = "ATOMIC_CS",
    [0x12] = "ATOMIC_FA",
    [0x14] = "ATOMIC_MASKED_CS",
    [0x15] = "ATOMIC_MASKED_FA",
    [0x18] = "BIND_MW",
    [0x19] = "FMR",
    [0x1b] = "LOCAL_INVAL",
    [0x1f] = "CONFIG_CMD",
    [0x20] = "SET_PSV",
    [0x21] = "GET_PSV",
    [0x22] = "CHECK_PSV",
    [0x23] = "DUMP",
    [0x25] = "UMR",
    [0x26] = "RGET_PSV",
    [0x27] = "RCHECK_PSV",
    [0x28] = "TAG_MATCHING",
    [0x29] = "ENHANCED_MPSW",
    [0x2c] = "FLOW_TBL_ACCESS",
    [0x2d] = "ACCESS_ASO",
    [0x2f] = "MMO",
};

struct mlx5_error mlx5_error_unknown(void)
{
    return (struct mlx5_error){MLX5_SIDE_UNKNOWN, MLX5_UNKNOWN, MLX5_UNKNOWN, MLX5_UNKNOWN,
                               MLX5_UNKNOWN,      MLX5_UNKNOWN, MLX5_UNKNOWN, MLX5_UNKNOWN};
}

enum mlx5_side mlx5_side_of_cqe_opcode(unsigned opcode)
{
    return opcode == OPCODE_REQUESTER_ERROR   ? MLX5_REQUESTER
           : opcode == OPCODE_RESPONDER_ERROR ? MLX5_RESPONDER
                                              : MLX5_SIDE_UNKNOWN;
}

const char *mlx5_side_name(enum mlx5_side side)
{
    return side == MLX5_REQUESTER ? "requester" : side == MLX5_RESPONDER ? "responder" : NULL;
}

bool mlx5_error_decode(const uint8_t last_row[MLX5_ERROR_CQE_ROW], struct mlx5_error *error)
{
    enum mlx5_side side = mlx5_side_of_cqe_opcode(last_row[15] >> 4);
    if (side == MLX5_SIDE_UNKNOWN)
        return false;
    *error = (struct mlx5_error){
        .side = side,
        .hardware_syndrome = last_row[4],
        .hardware_syndrome_type = last_row[5] >> 4,
        .vendor_syndrome = last_row[6],
        .syndrome = last_row[7],
        .wqe_opcode = side == MLX5_REQUESTER ? last_row[8] : MLX5_UNKNOWN,
        .qpn = last_row[9] << 16 | last_row[10] << 8 | last_row[11],
        .wqe_counter = last_row[12] << 8 | last_row[13],
    };
    return true;
}

unsigned mlx5_status_of_syndrome(unsigned syndrome)
{
    for (size_t i = 0; i < ARRAY_SIZE(statuses); i++)
        if (statuses[i].syndrome == syndrome)
            return statuses[i].status;
    return RDMA_STATUS_GENERAL_ERR;
}

int mlx5_syndrome_of_status(unsigned status)
{
    for (size_t i = 0; i < ARRAY_SIZE(statuses); i++)
        if (statuses[i].status == status)
            return statuses[i].syndrome;
    return MLX5_UNKNOWN;
}

const char *mlx5_wqe_opcode_name(int opcode)
{
    return (size_t)opcode < ARRAY_SIZE(wqe_opcodes) ? wqe_opcodes[opcode] : NULL;
}

int mlx5_wqe_opcode_named(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(wqe_opcodes); i++)
        if (wqe_opcodes[i] && strcmp(wqe_opcodes[i], name) == 0)
            return (int)i;
    return MLX5_UNKNOWN;
}

const char *mlx5_vendor_hint(const struct mlx5_error *error)
{
    static const char usual[] = "it usually comes with this syndrome, and adds nothing";
    static const char malformed[] = "it came with malformed Ethernet send and UMR requests";
    /* The first that fits. */
    static const struct {
        int syndrome, vendor, hardware;
        const char *hint;
    } hints[] = {
        {0x04, 0x32, MLX5_UNKNOWN, "it came with a bad lkey in a receive request"},
        {0x04, 0x51, MLX5_UNKNOWN, "it came with IOMMU faults and failed DMA to GPU memory"},
        {0x04, 0x52, 0x93, "with hardware syndrome 0x93, the memory key was free"},
        {0x01, 0x68, MLX5_UNKNOWN, malformed},
        {0x02, 0x68, MLX5_UNKNOWN, malformed},
        {0x06, 0x78, 0x0f,
         "with hardware syndrome 0xf, a UMR had more translation entries than its key holds"},
        {0x06, 0x78, MLX5_UNKNOWN, "it came with failed UMR requests"},
        {0x22, 0x93, MLX5_UNKNOWN, "it is an on-demand paging fault"},
        {0x15, 0x81, MLX5_UNKNOWN, usual},
        {0x13, 0x88, MLX5_UNKNOWN, usual},
        {0x14, 0x89, MLX5_UNKNOWN, usual},
        {0x12, 0x8a, MLX5_UNKNOWN, usual},
        {0x05, 0xf9, MLX5_UNKNOWN, usual},
    };
    for (size_t i = 0; i < ARRAY_SIZE(hints); i++)
        if (hints[i].syndrome == error->syndrome && hints[i].vendor == error->vendor_syndrome &&
            (hints[i].hardware == MLX5_UNKNOWN || hints[i].hardware == error->hardware_syndrome) &&
            (hints[i].hint != malformed || error->side == MLX5_REQUESTER))
            return hints[i].hint;
    return NULL;
}
