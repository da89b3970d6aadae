/*
 * The kernel's own tracepoints (rdma_core:cq_poll) count completions but show neither their status
 * nor any post, and a kprobe cannot walk a chain or an array. So these are BPF fentry and fexit
 * programs, placed by the kernel's BTF.
 */
#include "rdma/kernel/probes.h"

#include "base/notes.h"
#include "base/text.h"
#include "os/bpf_object.h"
#include "os/file.h"
#include "rdma/kernel/probe_maps.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>

enum { RING_SIZE = 32 << 20, MAX_STACKS = 16384, MAX_CALLS = 8192, MAX_EVENTS_A_TURN = 1 << 18 };

DEFINE_CLEANUP(struct btf, btf__free)

/* One copy of probes.bpf.c, which can watch one function of each kind. */
struct probe_set {
    struct bpf_object *object;
    bool is_spare;
    struct bpf_program *programs[PROBE_KINDS]; /* by kind of event; NULL if unused */
    struct bpf_link *links[PROBE_KINDS];
};

struct verbs_probes {
    int ring_map, stack_map, taken_map;
    VECTOR(struct probe_set) sets;
    int64_t early_losses; /* as counted while only some programs were attached */
    string_vector drivers, post_functions, *gaps;
    struct ring_buffer *ring;
    kernel_event_taker *take;
    void *context;
    unsigned taken;
};

/* A driver's entry points are known by a part of their name and by their first argument. */
static const struct {
    const char *name_part, *queue, *program;
} entry_points[] = {
    [KERNEL_SEND] = {"_post_send", "ib_qp", "post_send"},
    [KERNEL_RECEIVE] = {"_post_rec", "ib_qp", "post_receive"},
    [KERNEL_SHARED_RECEIVE] = {"_post_srq_rec", "ib_srq", "post_shared"},
    [KERNEL_COMPLETION] = {"_poll_cq", "ib_cq", "poll_cq"},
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

static struct error *add_set(struct verbs_probes *probes, int is_spare)
{
    struct bpf_object *object = BPF_OBJECT_OPEN(probes);
    if (!object)
        return error_errno("cannot read Sonde's own probes");
    vector_push(&probes->sets, {.object = object, .is_spare = is_spare});
    for (struct bpf_program *program = NULL; (program = bpf_object__next_program(object, program));)
        bpf_program__set_autoload(program, false);
    if (bpf_map__reuse_fd(bpf_object__find_map_by_name(object, "ring"), probes->ring_map) ||
        bpf_map__reuse_fd(bpf_object__find_map_by_name(object, "stacks"), probes->stack_map) ||
        bpf_map__reuse_fd(bpf_object__find_map_by_name(object, "taken"), probes->taken_map) ||
        bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata"), &is_spare,
                                   sizeof(is_spare)))
        return error_errno("cannot share the probes' maps");
    return NULL;
}

static struct error *aim(struct probe_set *set, unsigned kind, const char *program,
                         const char *function)
{
    set->programs[kind] = bpf_object__find_program_by_name(set->object, program);
    bpf_program__set_autoload(set->programs[kind], true);
    return bpf_program__set_attach_target(set->programs[kind], 0, function)
               ? error_errno("cannot find %s", function)
               : NULL;
}

/* Adds as many sets as the driver has functions of one kind. */
static struct error *aim_at_driver(struct verbs_probes *probes, const struct btf *types,
                                   bool is_spare)
{
    const struct btf *base = btf__base_btf(types);
    size_t first = probes->sets.count;
    for (unsigned kind = 0; kind < ARRAY_SIZE(entry_points); kind++) {
        size_t next = first;
        for (uint32_t id = base ? btf__type_cnt(base) : 1; id < btf__type_cnt(types); id++) {
            const struct btf_type *type = btf__type_by_id(types, id);
            if (!btf_is_func(type) || !is_entry_point(types, type, kind))
                continue;
            if (next == probes->sets.count)
                TRY(add_set(probes, is_spare));
            struct probe_set *set = &probes->sets.items[next++];
            const char *function = btf__name_by_offset(types, type->name_off);
            TRY(aim(set, kind, entry_points[kind].program, function));
            OWNED(free)
            char *refused = xformat("%s_refused_%u", entry_points[kind].program,
                                    btf_vlen(btf__type_by_id(types, type->type)));
            if (kind == KERNEL_COMPLETION)
                continue;
            TRY(aim(set, kind + KERNEL_REFUSED, refused, function));
            vector_push(&probes->post_functions, xstrdup(function));
        }
    }
    return NULL;
}

static struct error *attach_from(struct verbs_probes *probes, size_t first)
{
    struct probe_set *sets = probes->sets.items;
    for (size_t i = first; i < probes->sets.count; i++)
        if (bpf_object__load(sets[i].object))
            return error_errno("the kernel refuses the probes");
    /* Posts last, so that none is seen without its refusal or its completion. */
    for (unsigned kind = PROBE_KINDS; kind--;)
        for (size_t i = first; i < probes->sets.count; i++)
            if (sets[i].programs[kind] &&
                !(sets[i].links[kind] = bpf_program__attach_trace(sets[i].programs[kind])))
                return error_errno("cannot attach the probe %s",
                                   bpf_program__name(sets[i].programs[kind]));
    return NULL;
}

static void detach_from(struct verbs_probes *probes, size_t first)
{
    for (; probes->sets.count > first; probes->sets.count--) {
        for (unsigned kind = 0; kind < PROBE_KINDS; kind++)
            bpf_link__destroy(vector_last(&probes->sets)->links[kind]);
        bpf_object__close(vector_last(&probes->sets)->object);
    }
}

/* Of the kernel itself, or of one module. A driver is watched whole or not at all. */
static void watch_part(struct verbs_probes *probes, const char *name, const struct btf *types)
{
    size_t earlier = probes->sets.count;
    /* Spares first, since the kernel runs a function's newest program first. */
    OWNED(error_free)
    struct error *error = aim_at_driver(probes, types, true) ?: aim_at_driver(probes, types, false) ?: attach_from(probes, earlier);
    if (error) {
        note_add(probes->gaps, "%s: %s", name, error->message);
        detach_from(probes, earlier);
    } else if (probes->sets.count > earlier) {
        vector_push(&probes->drivers, xstrdup(name));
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
            watch_part(probes, name, types);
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
    probes->ring_map = bpf_map_create(BPF_MAP_TYPE_RINGBUF, NULL, 0, 0, RING_SIZE, NULL);
    if (probes->ring_map < 0 && errno == EPERM && geteuid() != 0)
        return error_new(ERROR_SYSTEM, "probing the kernel needs root; use sudo");
    probes->stack_map = bpf_map_create(BPF_MAP_TYPE_STACK_TRACE, NULL, sizeof(uint32_t),
                                       KERNEL_STACK_DEPTH * sizeof(uint64_t), MAX_STACKS, NULL);
    probes->taken_map =
        bpf_map_create(BPF_MAP_TYPE_HASH, NULL, sizeof(struct probed_call), 1, MAX_CALLS, NULL);
    if (probes->ring_map >= 0 && probes->stack_map >= 0 && probes->taken_map >= 0)
        probes->ring = ring_buffer__new(probes->ring_map, take_event, probes, NULL);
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

/* The calls that a first program has missed and its spare too, and events that found no room. */
static int64_t count_losses(const struct verbs_probes *probes)
{
    uint64_t losses = 0;
    int cpus = MAX(libbpf_num_possible_cpus(), 1);
    OWNED(free) struct probe_scratch *scratch = xcalloc((size_t)cpus, sizeof(*scratch));
    /* Backwards, so that a call that is missed meanwhile is not seen without its rescue. */
    for (size_t i = probes->sets.count; i-- > 0;) {
        const struct probe_set *set = &probes->sets.items[i];
        int scratches = bpf_object__find_map_fd_by_name(set->object, "scratches");
        for (uint32_t kind = 0; kind < PROBE_KINDS; kind++) {
            if (!set->programs[kind])
                continue;
            struct bpf_prog_info info = {0};
            if (!set->is_spare)
                bpf_obj_get_info_by_fd(bpf_program__fd(set->programs[kind]), &info,
                                       &(uint32_t){sizeof(info)});
            losses += info.recursion_misses;
            if (bpf_map_lookup_elem(scratches, &kind, scratch) == 0)
                for (int cpu = 0; cpu < cpus; cpu++)
                    losses += scratch[cpu].lost - scratch[cpu].stood_in;
        }
    }
    return (int64_t)losses;
}

struct error *verbs_probes_open(kernel_event_taker *take, void *context, string_vector *gaps,
                                struct verbs_probes **result)
{
    TRY(check_for_devices());
    libbpf_set_print(NULL);
    OWNED(verbs_probes_free) struct verbs_probes *probes = xmalloc(sizeof(*probes));
    *probes = (struct verbs_probes){.ring_map = -1,
                                    .stack_map = -1,
                                    .taken_map = -1,
                                    .gaps = gaps,
                                    .take = take,
                                    .context = context};
    TRY(make_maps(probes));
    OWNED(btf__free) struct btf *core = btf__parse_raw("/sys/kernel/btf/vmlinux");
    if (core) {
        watch_part(probes, "vmlinux", core);
        watch_modules(probes, core);
    }
    if (!probes->drivers.count && gaps->count)
        return error_new(ERROR_UNSUPPORTED, "%s", *vector_last(gaps));
    if (!probes->drivers.count)
        return error_new(ERROR_UNSUPPORTED,
                         "found no driver that kernel users can post to. Probing needs Linux 5.11 "
                         "or later with CONFIG_DEBUG_INFO_BTF_MODULES");
    probes->early_losses = MIN(count_losses(probes), 0);
    *result = TAKE(probes);
    return NULL;
}

void verbs_probes_free(struct verbs_probes *probes)
{
    if (!probes)
        return;
    detach_from(probes, 0);
    vector_free(&probes->sets);
    ring_buffer__free(probes->ring);
    close_cleanup(&probes->ring_map);
    close_cleanup(&probes->stack_map);
    close_cleanup(&probes->taken_map);
    strings_cleanup(&probes->post_functions);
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
    return (uint64_t)MAX(count_losses(probes) - probes->early_losses, 0);
}

bool verbs_probes_is_post(const struct verbs_probes *probes, const char *function)
{
    vector_each(name, &probes->post_functions)
        if (text_starts(function, *name))
            return true;
    return false;
}

void verbs_probes_stack(const struct verbs_probes *probes, int32_t stack,
                        uint64_t addresses[static KERNEL_STACK_DEPTH])
{
    if (stack < 0 || bpf_map_lookup_elem(probes->stack_map, &stack, addresses) != 0)
        memset(addresses, 0, KERNEL_STACK_DEPTH * sizeof(*addresses));
}
