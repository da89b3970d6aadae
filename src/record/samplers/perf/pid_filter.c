#include "record/samplers/perf/pid_filter.h"

#include "base/alloc.h"
#include "base/cleanup.h"

#include <bpf/bpf.h>
#include <sys/stat.h>

/* The kernel's PROC_PID_INIT_INO. */
#define FIRST_PID_NAMESPACE 0xeffffffcU
enum { MAX_DENIED = 4096 };

static int load_program(int map)
{
    /* return !bpf_map_lookup_elem(map, &(u32){bpf_get_current_pid_tgid() >> 32}); */
    const struct bpf_insn code[] = {
        {BPF_JMP | BPF_CALL, .imm = BPF_FUNC_get_current_pid_tgid},
        {BPF_ALU64 | BPF_RSH, BPF_REG_0, .imm = 32},
        {BPF_STX | BPF_MEM | BPF_W, BPF_REG_10, BPF_REG_0, .off = -4},
        {BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_2, BPF_REG_10, 0, 0},
        {BPF_ALU64, BPF_REG_2, .imm = -4}, /* BPF_ADD is 0 */
        {BPF_LD | BPF_DW, BPF_REG_1, BPF_PSEUDO_MAP_FD, .imm = map},
        {0},
        {BPF_JMP | BPF_CALL, .imm = BPF_FUNC_map_lookup_elem},
        {BPF_JMP | BPF_JEQ, BPF_REG_0, .off = 2},
        {BPF_ALU64 | BPF_MOV, BPF_REG_0, .imm = 0},
        {.code = BPF_JMP | BPF_EXIT},
        {BPF_ALU64 | BPF_MOV, BPF_REG_0, .imm = 1},
        {.code = BPF_JMP | BPF_EXIT},
    };
    return bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, "sonde_pids", "", code, ARRAY_SIZE(code), NULL);
}

bool pid_filter_open(struct pid_filter *filter)
{
    struct stat pids;
    if (stat("/proc/self/ns/pid", &pids) == 0 && pids.st_ino != FIRST_PID_NAMESPACE)
        return false;
    OWNED(close)
    int map = bpf_map_create(BPF_MAP_TYPE_LRU_HASH, "sonde_pids", sizeof(int32_t), sizeof(bool),
                             MAX_DENIED, NULL);
    int program = map < 0 ? -1 : load_program(map);
    if (program >= 0)
        *filter = (struct pid_filter){true, TAKE_FD(map), .program = program};
    return filter->is_open;
}

void pid_filter_deny(struct pid_filter *filter, int32_t pid)
{
    if (filter->is_open && bpf_map_update_elem(filter->map, &pid, &(bool){true}, BPF_ANY) == 0)
        filter->recent[(uint32_t)pid % RECENT_DENIALS] = pid + 1;
}

void pid_filter_allow(struct pid_filter *filter, int32_t pid)
{
    if (filter->is_open && bpf_map_delete_elem(filter->map, &pid) == 0)
        filter->recent[(uint32_t)pid % RECENT_DENIALS] = 0;
}

bool pid_filter_needs_telling(const struct pid_filter *filter, int32_t pid)
{
    return filter->is_open && pid >= 0 && filter->recent[pid % RECENT_DENIALS] != pid + 1;
}

void pid_filter_cleanup(struct pid_filter *filter)
{
    if (!filter->is_open)
        return;
    close(filter->program);
    close(filter->map);
    filter->is_open = false;
}
