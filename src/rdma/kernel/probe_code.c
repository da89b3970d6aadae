/* Assembled here, so that building Sonde needs no BPF compiler. */
#include "rdma/kernel/probe_code.h"

#include "base/text.h"

/* Of one chain of requests, or one poll. The verifier needs a bound; the rest counts as lost. */
enum { MAX_TURNS = 256 };

/* Registers that helper calls keep. */
enum { CONTEXT = BPF_REG_6, SCRATCH = BPF_REG_7, ITEM = BPF_REG_8, TURN = BPF_REG_9 };

/* A post is f(queue, request, &bad_request), a poll is f(cq, room, completions). */
enum { FIRST_ARGUMENT = 0, SECOND_ARGUMENT = 8, THIRD_ARGUMENT = 16 };

struct assembly {
    bpf_code *code;
    const struct btf *types;
    struct probe_maps maps;
    struct probe_plan plan;
    u32_vector exits;    /* the jumps to the end */
    const char *missing; /* a member that this kernel lacks */
};

/* A member of struct probe_scratch. */
struct slot {
    int offset, size;
};

#define SLOT(member)                                       \
    ((struct slot){offsetof(struct probe_scratch, member), \
                   sizeof(((struct probe_scratch *)NULL)->member)})

static int member_in(const struct btf *types, uint32_t type_id, const char *name)
{
    const struct btf_type *type = btf__type_by_id(types, type_id);
    for (unsigned i = 0; type && btf_is_composite(type) && i < btf_vlen(type); i++) {
        const struct btf_member *member = &btf_members(type)[i];
        const char *own_name = btf__name_by_offset(types, member->name_off);
        int inner = *own_name ? -!text_equal(own_name, name) : member_in(types, member->type, name);
        if (inner >= 0)
            return (int)btf_member_bit_offset(type, i) / 8 + inner;
    }
    return -1;
}

static uint32_t structure_id(const struct assembly *out, const char *structure)
{
    return (uint32_t)btf__find_by_name_kind(out->types, structure, BTF_KIND_STRUCT);
}

static int offset_of(struct assembly *out, const char *structure, const char *member)
{
    int offset = member_in(out->types, structure_id(out, structure), member);
    if (offset < 0)
        out->missing = member;
    return offset;
}

static size_t emit(struct assembly *out, uint8_t operation, uint8_t target, uint8_t source,
                   int offset, int immediate)
{
    vector_push(out->code,
                (struct bpf_insn){operation, target, source, (int16_t)offset, immediate});
    return out->code->count - 1;
}

static void compute(struct assembly *out, uint8_t operation, uint8_t target, int immediate)
{
    emit(out, BPF_ALU64 | operation | BPF_K, target, 0, 0, immediate);
}

static void move(struct assembly *out, uint8_t target, uint8_t source, int plus)
{
    emit(out, BPF_ALU64 | BPF_MOV | BPF_X, target, source, 0, 0);
    if (plus)
        compute(out, BPF_ADD, target, plus);
}

static void move_map(struct assembly *out, uint8_t target, int map)
{
    emit(out, BPF_LD | BPF_DW, target, BPF_PSEUDO_MAP_FD, 0, map);
    emit(out, 0, 0, 0, 0, 0);
}

static void call(struct assembly *out, enum bpf_func_id helper)
{
    emit(out, BPF_JMP | BPF_CALL, 0, 0, 0, (int)helper);
}

static void load_argument(struct assembly *out, uint8_t target, int argument)
{
    emit(out, BPF_LDX | BPF_MEM | BPF_DW, target, CONTEXT, argument, 0);
}

static void load_return_value(struct assembly *out, uint8_t target)
{
    load_argument(out, target, (int)(out->plan.arguments * sizeof(uint64_t)));
}

static void load(struct assembly *out, uint8_t target, struct slot slot)
{
    emit(out, BPF_LDX | BPF_MEM | (slot.size == 8 ? BPF_DW : BPF_W), target, SCRATCH, slot.offset,
         0);
}

static void store(struct assembly *out, struct slot slot, uint8_t source)
{
    emit(out, BPF_STX | BPF_MEM | (slot.size == 8 ? BPF_DW : BPF_W), SCRATCH, source, slot.offset,
         0);
}

/* Compares all 64 bits with a number. */
static size_t jump_if(struct assembly *out, uint8_t test, uint8_t value, int immediate)
{
    return emit(out, BPF_JMP | test | BPF_K, value, 0, 0, immediate);
}

static void aim(struct assembly *out, size_t jump, size_t target)
{
    out->code->items[jump].off = (int16_t)(target - jump - 1);
}

static void land(struct assembly *out, size_t jump)
{
    aim(out, jump, out->code->count);
}

static void exit_by(struct assembly *out, size_t jump)
{
    vector_push(&out->exits, (uint32_t)jump);
}

/* From the address in r3, with the size in r2. A bad address gives zeroes. */
static void read_into(struct assembly *out, struct slot slot)
{
    move(out, BPF_REG_1, SCRATCH, slot.offset);
    call(out, BPF_FUNC_probe_read_kernel);
}

/* Copies from `offset` past the address that the slot `base` holds. */
static void copy(struct assembly *out, struct slot slot, struct slot base, int offset)
{
    load(out, BPF_REG_3, base);
    compute(out, BPF_ADD, BPF_REG_3, offset);
    compute(out, BPF_MOV, BPF_REG_2, slot.size);
    read_into(out, slot);
}

static void copy_from_item(struct assembly *out, struct slot slot, const char *structure,
                           const char *member)
{
    copy(out, slot, SLOT(event.request), offset_of(out, structure, member));
}

static void count_loss(struct assembly *out)
{
    load(out, BPF_REG_0, SLOT(lost));
    compute(out, BPF_ADD, BPF_REG_0, 1);
    store(out, SLOT(lost), BPF_REG_0);
}

static void begin(struct assembly *out, unsigned kind)
{
    emit(out, BPF_ST | BPF_MEM | BPF_W, BPF_REG_10, 0, -4, (int)out->plan.scratch_entry);
    move_map(out, BPF_REG_1, out->maps.scratch);
    move(out, BPF_REG_2, BPF_REG_10, -4);
    call(out, BPF_FUNC_map_lookup_elem);
    exit_by(out, jump_if(out, BPF_JEQ, BPF_REG_0, 0));
    move(out, SCRATCH, BPF_REG_0, 0);
    emit(out, BPF_ST | BPF_MEM | BPF_W, SCRATCH, 0, SLOT(event.kind).offset, (int)kind);
    call(out, BPF_FUNC_ktime_get_ns);
    store(out, SLOT(event.time), BPF_REG_0);
    compute(out, BPF_MOV, TURN, 0);
}

static void describe_qp(struct assembly *out)
{
    copy(out, SLOT(event.qp_number), SLOT(event.qp), offset_of(out, "ib_qp", "qp_num"));
    copy(out, SLOT(event.qp_type), SLOT(event.qp), offset_of(out, "ib_qp", "qp_type"));
    copy(out, SLOT(event.srq), SLOT(event.qp), offset_of(out, "ib_qp", "srq"));
    copy(out, SLOT(pointer), SLOT(event.qp), offset_of(out, "ib_qp", "device"));
    copy(out, SLOT(event.device), SLOT(pointer), offset_of(out, "ib_device", "name"));
}

static void describe_post(struct assembly *out, unsigned kind)
{
    load_argument(out, BPF_REG_0, FIRST_ARGUMENT);
    store(out, kind == KERNEL_SHARED_RECEIVE ? SLOT(event.srq) : SLOT(event.qp), BPF_REG_0);
    if (kind != KERNEL_SHARED_RECEIVE)
        describe_qp(out);
    move(out, BPF_REG_1, CONTEXT, 0);
    move_map(out, BPF_REG_2, out->maps.stacks);
    compute(out, BPF_MOV, BPF_REG_3, 0);
    call(out, BPF_FUNC_get_stackid);
    store(out, SLOT(event.stack), BPF_REG_0);
}

/* The bytes of the scatter list that are kept. The verifier sees the bound. */
static void load_sge_bytes(struct assembly *out, uint8_t target)
{
    load(out, target, SLOT(event.sge_count));
    size_t fits = jump_if(out, BPF_JLE, target, KERNEL_EVENT_SGES);
    compute(out, BPF_MOV, target, KERNEL_EVENT_SGES);
    land(out, fits);
    compute(out, BPF_MUL, target, sizeof(struct kernel_sge));
}

static void describe_send(struct assembly *out)
{
    copy_from_item(out, SLOT(event.opcode), "ib_send_wr", "opcode");
    copy_from_item(out, SLOT(event.send_flags), "ib_send_wr", "send_flags");
    copy_from_item(out, SLOT(event.sge_count), "ib_send_wr", "num_sge");
    copy_from_item(out, SLOT(pointer), "ib_send_wr", "sg_list");
    load(out, BPF_REG_3, SLOT(pointer));
    load_sge_bytes(out, BPF_REG_2);
    read_into(out, SLOT(event.sges));
}

static void send_event(struct assembly *out)
{
    load_sge_bytes(out, BPF_REG_3);
    compute(out, BPF_ADD, BPF_REG_3, SLOT(event.sges).offset);
    move_map(out, BPF_REG_1, out->maps.ring);
    move(out, BPF_REG_2, SCRATCH, 0);
    compute(out, BPF_MOV, BPF_REG_4, BPF_RB_NO_WAKEUP);
    call(out, BPF_FUNC_ringbuf_output);
    size_t was_sent = jump_if(out, BPF_JEQ, BPF_REG_0, 0);
    count_loss(out);
    land(out, was_sent);
}

static void repeat_from(struct assembly *out, size_t start)
{
    compute(out, BPF_ADD, TURN, 1);
    aim(out, jump_if(out, BPF_JLT, TURN, MAX_TURNS), start);
    count_loss(out);
}

static void assemble_post(struct assembly *out, unsigned kind)
{
    const char *request = kind == KERNEL_SEND ? "ib_send_wr" : "ib_recv_wr";
    /* rxe and siw are also called as the doorbell of a program's queue, with no request. */
    load_argument(out, ITEM, SECOND_ARGUMENT);
    exit_by(out, jump_if(out, BPF_JEQ, ITEM, 0));
    begin(out, kind);
    describe_post(out, kind);
    size_t start = out->code->count;
    store(out, SLOT(event.request), ITEM);
    copy_from_item(out, SLOT(event.wr_id), request, "wr_id");
    if (kind == KERNEL_SEND)
        describe_send(out);
    send_event(out);
    copy_from_item(out, SLOT(pointer), request, "next");
    load(out, ITEM, SLOT(pointer));
    exit_by(out, jump_if(out, BPF_JEQ, ITEM, 0));
    repeat_from(out, start);
}

static void assemble_refusal(struct assembly *out, unsigned kind)
{
    load_argument(out, ITEM, SECOND_ARGUMENT);
    exit_by(out, jump_if(out, BPF_JEQ, ITEM, 0));
    load_return_value(out, ITEM);
    exit_by(out, emit(out, BPF_JMP32 | BPF_JEQ | BPF_K, ITEM, 0, 0, 0));
    begin(out, kind);
    store(out, SLOT(event.status), ITEM);
    describe_post(out, kind - KERNEL_REFUSED);
    /* The verifier lets no program load a pointer to a pointer from its arguments. */
    move(out, BPF_REG_3, CONTEXT, THIRD_ARGUMENT);
    compute(out, BPF_MOV, BPF_REG_2, SLOT(pointer).size);
    read_into(out, SLOT(pointer));
    copy(out, SLOT(event.request), SLOT(pointer), 0);
    send_event(out);
}

static void assemble_poll(struct assembly *out)
{
    load_return_value(out, ITEM);
    exit_by(out, emit(out, BPF_JMP32 | BPF_JSLE | BPF_K, ITEM, 0, 0, 0));
    begin(out, KERNEL_COMPLETION);
    load_argument(out, BPF_REG_0, THIRD_ARGUMENT);
    store(out, SLOT(event.request), BPF_REG_0);
    size_t start = out->code->count;
    copy_from_item(out, SLOT(event.wr_id), "ib_wc", "wr_id");
    copy_from_item(out, SLOT(event.status), "ib_wc", "status");
    copy_from_item(out, SLOT(event.opcode), "ib_wc", "opcode");
    copy_from_item(out, SLOT(event.vendor_error), "ib_wc", "vendor_err");
    copy_from_item(out, SLOT(event.byte_length), "ib_wc", "byte_len");
    copy_from_item(out, SLOT(event.qp), "ib_wc", "qp");
    describe_qp(out);
    send_event(out);
    load(out, BPF_REG_0, SLOT(event.request));
    compute(out, BPF_ADD, BPF_REG_0,
            (int)btf__resolve_size(out->types, structure_id(out, "ib_wc")));
    store(out, SLOT(event.request), BPF_REG_0);
    compute(out, BPF_SUB, ITEM, 1);
    exit_by(out, emit(out, BPF_JMP32 | BPF_JEQ | BPF_K, ITEM, 0, 0, 0));
    repeat_from(out, start);
}

struct error *verbs_probe_code(const struct btf *types, struct probe_plan plan,
                               struct probe_maps maps, bpf_code *code)
{
    unsigned kind = plan.kind;
    struct assembly out = {.code = code, .types = types, .maps = maps, .plan = plan};
    move(&out, CONTEXT, BPF_REG_1, 0);
    if (kind == KERNEL_COMPLETION)
        assemble_poll(&out);
    else if (kind >= KERNEL_REFUSED)
        assemble_refusal(&out, kind);
    else
        assemble_post(&out, kind);
    vector_each(jump, &out.exits)
        land(&out, *jump);
    vector_free(&out.exits);
    compute(&out, BPF_MOV, BPF_REG_0, 0);
    emit(&out, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
    return out.missing ? error_new(ERROR_UNSUPPORTED,
                                   "this kernel's RDMA structures have no member '%s'", out.missing)
                       : NULL;
}
