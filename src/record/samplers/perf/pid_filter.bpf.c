/* Runs at each sample, before the kernel copies it. See pid_filter.h. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

enum { MAX_DENIED = 4096 };

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, MAX_DENIED);
    __type(key, __s32);
    __type(value, __u8);
} sonde_pids SEC(".maps");

/* 0 drops the sample. */
SEC("perf_event") int sonde_filter(void)
{
    __s32 pid = (__s32)(bpf_get_current_pid_tgid() >> 32);
    return !bpf_map_lookup_elem(&sonde_pids, &pid);
}
