/*
 * The kernel's own tracepoints (rdma_core:cq_poll) count completions but show neither their status
 * nor any post, and a kprobe cannot walk a chain or an array. So these are BPF fentry and fexit
 * programs, placed by the kernel's BTF.
 */
#include "rdma/kernel/probes.h"

#include "base/notes.h"
#include "base/text.h"
#include "os/file.h"
#include "rdma/kernel/probe_code.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>

enum { RING_SIZE = 32 << 20, MAX_PROGRAMS = 128, MAX_STACKS = 16384, MAX_EVENTS_A_TURN = 1 << 18 };

DEFINE_CLEANUP(struct btf, btf__free)

struct probe_program {
    int program, link;
};

struct verbs_probes {
    struct probe_maps maps;
    VECTOR(struct probe_program) programs;
    string_vector drivers, *gaps;
    struct ring_buffer *ring;
    kernel_event_taker *take;
    void *context;
    unsigned taken;
};

/* The kernel itself, or one module. */
struct kernel_part {
    const char *name;
    const struct btf *types;
    int fd;
};

/* A driver's entry points are known by a part of their name and by their first argument. */
static const struct {
    const char *name_part, *queue;
} entry_points[] = {
    [KERNEL_SEND] = {"_post_send", "ib_qp"},
    [KERNEL_RECEIVE] = {"_post_rec", "ib_qp"},
    [KERNEL_SHARED_RECEIVE] = {"_post_srq_rec", "ib_srq"},
    [KERNEL_COMPLETION] = {"_poll_cq", "ib_cq"},
};

static const char *pointee_name(const struct btf *types, uint32_t id)
{
    const struct btf_type *type = btf__type_by_id(types, id);
    if (!btf_is_ptr(type))
        return "";
    while (btf_is_ptr(type) || btf_is_mod(type))
        type = btf__type_by_id(types, type->type);
    return btf__name_by_offset(types, type->name_off);
}

static bool is_entry_point(const struct btf *types, const struct btf_type *function, unsigned kind)
{
    const char *name = btf__name_by_offset(types, function->name_off);
    /* The core's wrappers and a driver's helpers lie on the same path, and would count twice. */
    if (!strstr(name, entry_points[kind].name_part) || text_starts(name, "ib_") || *name == '_' ||
        strstr(name, "_gsi_") || strstr(name, "drain"))
        return false;
    /* mlx5's own entry points, *_nodrain, cannot be probed. They add an argument and call these. */
    bool has_flag = text_equal(name, "mlx5_ib_post_send") || text_equal(name, "mlx5_ib_post_recv");
    const struct btf_type *prototype = btf__type_by_id(types, function->type);
    const struct btf_param *arguments = btf_params(prototype);
    return (btf_vlen(prototype) == 3 || has_flag) &&
           text_equal(pointee_name(types, arguments[0].type), entry_points[kind].queue) &&
           text_starts(pointee_name(types, arguments[2].type), "ib_");
}

static struct error *attach(struct verbs_probes *probes, const struct kernel_part *part,
                            uint32_t function, unsigned kind)
{
    const struct btf_type *type = btf__type_by_id(part->types, function);
    const char *name = btf__name_by_offset(part->types, type->name_off);
    if (probes->programs.count == MAX_PROGRAMS)
        return error_new(ERROR_UNSUPPORTED, "too many RDMA drivers are loaded");
    OWNED(vector) bpf_code code = {0};
    struct probe_plan plan = {kind, btf_vlen(btf__type_by_id(part->types, type->type)),
                              (uint32_t)probes->programs.count};
    TRY(verbs_probe_code(part->types, plan, probes->maps, &code));
    struct bpf_prog_load_opts options = {
        .sz = sizeof(options),
        .expected_attach_type = kind >= KERNEL_COMPLETION ? BPF_TRACE_FEXIT : BPF_TRACE_FENTRY,
        .attach_btf_id = function,
        .attach_btf_obj_fd = (uint32_t)part->fd,
    };
    int program = bpf_prog_load(BPF_PROG_TYPE_TRACING, "sonde_verbs", "Dual MIT/GPL", code.items,
                                code.count, &options);
    if (program < 0)
        return error_errno("the kernel refuses the probe for %s [%s]", name, part->name);
    vector_push(&probes->programs,
                (struct probe_program){program, bpf_raw_tracepoint_open(NULL, program)});
    return vector_last(&probes->programs)->link < 0
               ? error_errno("cannot attach to %s [%s]", name, part->name)
               : NULL;
}

static struct error *attach_all(struct verbs_probes *probes, const struct kernel_part *part)
{
    const struct btf *base = btf__base_btf(part->types);
    /* Polls first, so that no post is seen without its completion. */
    for (unsigned kind = ARRAY_SIZE(entry_points); kind--;)
        for (uint32_t id = base ? btf__type_cnt(base) : 1; id < btf__type_cnt(part->types); id++) {
            const struct btf_type *type = btf__type_by_id(part->types, id);
            if (!btf_is_func(type) || !is_entry_point(part->types, type, kind))
                continue;
            if (kind != KERNEL_COMPLETION)
                TRY(attach(probes, part, id, kind + KERNEL_REFUSED));
            TRY(attach(probes, part, id, kind));
        }
    return NULL;
}

static void detach_from(struct verbs_probes *probes, size_t first)
{
    for (; probes->programs.count > first; probes->programs.count--) {
        close_cleanup(&vector_last(&probes->programs)->link);
        close_cleanup(&vector_last(&probes->programs)->program);
    }
}

/* A driver is watched whole or not at all. */
static void watch_part(struct verbs_probes *probes, const struct kernel_part *part)
{
    size_t earlier = probes->programs.count;
    struct error *error = attach_all(probes, part);
    if (error) {
        note_add(probes->gaps, "%s", error->message);
        error_free(error);
        detach_from(probes, earlier);
    } else if (probes->programs.count > earlier) {
        vector_push(&probes->drivers, xstrdup(part->name));
    }
}

static void watch_modules(struct verbs_probes *probes, struct btf *core)
{
    for (uint32_t id = 0; bpf_btf_get_next_id(id, &id) == 0;) {
        char name[64] = "";
        struct bpf_btf_info info = {.name = (uintptr_t)name, .name_len = sizeof(name)};
        OWNED(close) int fd = bpf_btf_get_fd_by_id(id);
        if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){sizeof(info)}) != 0 ||
            !info.kernel_btf || text_equal(name, "vmlinux"))
            continue;
        OWNED(btf__free) struct btf *types = btf__load_from_kernel_by_id_split(id, core);
        if (types)
            watch_part(probes, &(struct kernel_part){name, types, fd});
    }
}

static int take_event(void *context, void *event, size_t size)
{
    struct verbs_probes *probes = context;
    (void)size;
    probes->take(probes->context, event);
    /* libbpf would go on for as long as the kernel keeps ahead. */
    return ++probes->taken % MAX_EVENTS_A_TURN ? 0 : -EAGAIN;
}

static struct error *make_maps(struct verbs_probes *probes)
{
    struct probe_maps *maps = &probes->maps;
    maps->ring = bpf_map_create(BPF_MAP_TYPE_RINGBUF, NULL, 0, 0, RING_SIZE, NULL);
    if (maps->ring < 0 && errno == EPERM && geteuid() != 0)
        return error_new(ERROR_SYSTEM, "probing the kernel needs root; use sudo");
    maps->scratch = bpf_map_create(BPF_MAP_TYPE_PERCPU_ARRAY, NULL, sizeof(uint32_t),
                                   sizeof(struct probe_scratch), MAX_PROGRAMS, NULL);
    maps->stacks = bpf_map_create(BPF_MAP_TYPE_STACK_TRACE, NULL, sizeof(uint32_t),
                                  KERNEL_STACK_DEPTH * sizeof(uint64_t), MAX_STACKS, NULL);
    if (maps->ring >= 0 && maps->scratch >= 0 && maps->stacks >= 0)
        probes->ring = ring_buffer__new(maps->ring, take_event, probes, NULL);
    return probes->ring ? NULL : error_errno("this kernel gives no BPF ring buffer and stack map");
}

static struct error *check_for_devices(void)
{
    OWNED(strings) string_vector devices = {0};
    directory_list("/sys/class/infiniband", &devices);
    return devices.count ? NULL
                         : error_new(ERROR_ABSENT,
                                     "the kernel has no RDMA device; `rdma link add rxe0 type rxe "
                                     "netdev NAME` makes one. Kernel users cannot use --soft");
}

struct error *verbs_probes_open(kernel_event_taker *take, void *context, string_vector *gaps,
                                struct verbs_probes **result)
{
    TRY(check_for_devices());
    libbpf_set_print(NULL);
    OWNED(verbs_probes_free) struct verbs_probes *probes = xmalloc(sizeof(*probes));
    *probes =
        (struct verbs_probes){.maps = {-1, -1, -1}, .gaps = gaps, .take = take, .context = context};
    TRY(make_maps(probes));
    OWNED(btf__free) struct btf *core = btf__parse_raw("/sys/kernel/btf/vmlinux");
    if (core) {
        watch_part(probes, &(struct kernel_part){"vmlinux", core, 0});
        watch_modules(probes, core);
    }
    if (!probes->drivers.count && gaps->count)
        return error_new(ERROR_UNSUPPORTED, "%s", *vector_last(gaps));
    if (!probes->drivers.count)
        return error_new(ERROR_UNSUPPORTED,
                         "found no driver that kernel users can post to. Probing needs Linux 5.11 "
                         "or later with CONFIG_DEBUG_INFO_BTF_MODULES");
    *result = TAKE(probes);
    return NULL;
}

void verbs_probes_free(struct verbs_probes *probes)
{
    if (!probes)
        return;
    detach_from(probes, 0);
    vector_free(&probes->programs);
    ring_buffer__free(probes->ring);
    close_cleanup(&probes->maps.ring);
    close_cleanup(&probes->maps.scratch);
    close_cleanup(&probes->maps.stacks);
    strings_cleanup(&probes->drivers);
    free(probes);
}

const string_vector *verbs_probes_drivers(const struct verbs_probes *probes)
{
    return &probes->drivers;
}

void verbs_probes_drain(struct verbs_probes *probes)
{
    ring_buffer__consume(probes->ring);
}

uint64_t verbs_probes_losses(const struct verbs_probes *probes)
{
    uint64_t losses = 0;
    int cpus = MAX(libbpf_num_possible_cpus(), 1);
    OWNED(free) struct probe_scratch *scratch = xcalloc((size_t)cpus, sizeof(*scratch));
    for (uint32_t i = 0; i < probes->programs.count; i++) {
        /* A program is skipped in an interrupt that comes while it runs. */
        struct bpf_prog_info info = {0};
        bpf_obj_get_info_by_fd(probes->programs.items[i].program, &info, &(uint32_t){sizeof(info)});
        losses += info.recursion_misses;
        if (bpf_map_lookup_elem(probes->maps.scratch, &i, scratch) == 0)
            for (int cpu = 0; cpu < cpus; cpu++)
                losses += scratch[cpu].lost;
    }
    return losses;
}

void verbs_probes_stack(const struct verbs_probes *probes, int32_t stack,
                        uint64_t addresses[static KERNEL_STACK_DEPTH])
{
    if (stack < 0 || bpf_map_lookup_elem(probes->maps.stacks, &stack, addresses) != 0)
        memset(addresses, 0, KERNEL_STACK_DEPTH * sizeof(*addresses));
}
