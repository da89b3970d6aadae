#ifdef __AARCH64EL__

#include "record/samplers/softbranch/arm64_stub.h"

#include "record/samplers/softbranch/arm64_computation.h"
#include "record/samplers/softbranch/stub_memory.h"

enum { MAX_STUBS = 1 << 18, STUB_WORDS = 8 };

struct arm64_stubs {
    uint32_t (*code)[STUB_WORDS]; /* by number. The first recovers from a fault. */
    VECTOR(struct arm64_computation) computations;
    struct map numbers; /* by instruction, so that they serve every process, and code may change */
};

_Static_assert(offsetof(struct arm64_state, flags) == 256 &&
                   offsetof(struct arm64_state, fpsr) == 272 &&
                   offsetof(struct arm64_state, vectors) == 288 && ARM64_MAX_VECTOR_SIZE == 256 &&
                   offsetof(struct arm64_state, predicates) == 288 + 32 * 256,
               "the assembly has these places");

/* Each loads the registers of its unit, calls the stub, and stores them. False after a fault. */
bool arm64_call_integer(struct arm64_state *state, const void *stub);
bool arm64_call_simd(struct arm64_state *state, const void *stub);
bool arm64_call_sve(struct arm64_state *state, const void *stub);

/* A stub finds at sp: the emulated x30, room for its return address, and the call's result. */
__asm__(".pushsection .text; .arch_extension sve\n"
        ".macro pair move, kind, first, second, base, at\n"
        "    \\move \\kind\\first, \\kind\\second, [\\base, \\at + 8 * \\first]\n"
        ".endm\n"
        ".macro pairs move, kind, base, at, first, second, rest:vararg\n"
        "    pair \\move, \\kind, \\first, \\second, \\base, \\at\n"
        "    .ifnb \\rest; pairs \\move, \\kind, \\base, \\at, \\rest; .endif\n"
        ".endm\n"
        ".macro general move\n"
        "    pairs \\move, x, x30, 0, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
        "    pairs \\move, x, x30, 0, 16,17,18,19,20,21,22,23,24,25,26,27,28,29\n"
        ".endm\n"
        ".macro vectors move, kind, state\n"
        "    add x9, \\state, 288\n"
        "    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,"
        "28,29,30,31\n"
        "        \\move \\kind\\n, [x9]; add x9, x9, 256\n"
        "    .endr\n"
        "    .ifc \\kind, z; .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
        "        \\move p\\n, [x9]; add x9, x9, 32\n"
        "    .endr; .endif\n"
        ".endm\n"
        /* Writing FPCR is slow, and mostly needless. */
        ".macro change_fpcr from, to\n"
        "    cmp \\from, \\to; b.eq 1f; msr fpcr, \\to; 1:\n"
        ".endm\n"
        ".macro function name\n"
        "    .balign 16; .globl \\name; .hidden \\name; .type \\name, %function; \\name:\n"
        ".endm\n"

        "function arm64_call_integer\n"
        "    sub sp, sp, 128\n"
        "    pairs stp, x, sp, -120, 19,20,21,22,23,24,25,26,27,28,29,30\n"
        "    ldr x2, [x0, 240]; stp x2, x1, [sp]\n"
        "    mov x2, 1; stp x2, x0, [sp, 16]\n"
        "    ldr x2, [x0, 256]; msr nzcv, x2\n"
        "    mov x30, x0; general ldp\n"
        "    ldr x30, [sp, 8]; blr x30\n"
        "    ldr x30, [sp, 24]; general stp\n"
        "    ldr x2, [sp]; str x2, [x30, 240]\n"
        "    mrs x2, nzcv; str x2, [x30, 256]\n"
        "    ldr x0, [sp, 16]\n"
        "    pairs ldp, x, sp, -120, 19,20,21,22,23,24,25,26,27,28,29,30\n"
        "    add sp, sp, 128; ret\n"
        ".size arm64_call_integer, . - arm64_call_integer\n"

        ".macro vector_function name, kind\n"
        "function \\name\n"
        "    stp x29, x30, [sp, -96]!\n"
        "    pairs stp, d, sp, -32, 8,9,10,11,12,13,14,15\n"
        "    mrs x2, fpcr; stp x0, x2, [sp, 16]\n"
        "    ldp x3, x4, [x0, 264]; change_fpcr x2, x3; msr fpsr, x4\n"
        "    vectors ldr, \\kind, x0\n"
        "    bl arm64_call_integer\n"
        "    ldp x1, x2, [sp, 16]\n"
        "    vectors str, \\kind, x1\n"
        "    mrs x3, fpcr; mrs x4, fpsr; stp x3, x4, [x1, 264]; change_fpcr x3, x2\n"
        "    pairs ldp, d, sp, -32, 8,9,10,11,12,13,14,15\n"
        "    ldp x29, x30, [sp], 96; ret\n"
        ".size \\name, . - \\name\n"
        ".endm\n"
        "vector_function arm64_call_simd, q\n"
        "vector_function arm64_call_sve, z\n"
        ".popsection");

#define SAVE_RETURN_ADDRESS 0xf90007fe /* str x30, [sp, 8] */
#define LOAD_RETURN_ADDRESS 0xf94007fe /* ldr x30, [sp, 8] */
#define LOAD_X30 0xf94003fe            /* ldr x30, [sp] */
#define SAVE_X30 0xf90003fe            /* str x30, [sp] */
#define CLEAR_RESULT 0xf9000bff        /* str xzr, [sp, 16] */
#define RETURN 0xd65f03c0

static void write_code(uint32_t *place, const uint32_t words[STUB_WORDS])
{
    memcpy(place, words, STUB_WORDS * sizeof(*words));
    __builtin___clear_cache((char *)place, (char *)(place + STUB_WORDS));
}

struct error *arm64_stubs_open(struct arm64_stubs **stubs)
{
    uint8_t *memory;
    TRY(stub_memory_open(0, (1 + MAX_STUBS) * sizeof(*(*stubs)->code), &memory));
    *stubs = xcalloc(1, sizeof(**stubs));
    (*stubs)->code = (void *)memory;
    write_code((*stubs)->code[0],
               (uint32_t[STUB_WORDS]){CLEAR_RESULT, LOAD_RETURN_ADDRESS, RETURN});
    return NULL;
}

void arm64_stubs_free(struct arm64_stubs *stubs)
{
    if (!stubs)
        return;
    stub_memory_close();
    vector_free(&stubs->computations);
    map_cleanup(&stubs->numbers);
    free(stubs);
}

/* Its number; 0 if the instruction may not be run. */
static uint32_t add_stub(struct arm64_stubs *stubs, uint32_t word)
{
    struct arm64_computation computation;
    if (!arm64_computation_decode(word, &computation))
        return 0;
    if (stubs->computations.count == MAX_STUBS) {
        stubs->computations.count = 0;
        map_cleanup(&stubs->numbers);
    }
    vector_push(&stubs->computations, computation);
    uint32_t number = (uint32_t)stubs->computations.count;
    write_code(stubs->code[number],
               (uint32_t[STUB_WORDS]){SAVE_RETURN_ADDRESS, LOAD_X30, computation.word, SAVE_X30,
                                      LOAD_RETURN_ADDRESS, RETURN});
    return *map_slot(&stubs->numbers, word) = number;
}

static void swap_with_stack_pointer(struct arm64_state *state, unsigned number)
{
    uint64_t value = state->general[number];
    state->general[number] = state->general[ARM64_SP];
    state->general[ARM64_SP] = value;
}

bool arm64_stubs_run(struct arm64_stubs *stubs, uint32_t word, struct arm64_state *state,
                     struct emulated_step *step)
{
    uint32_t number = map_get(&stubs->numbers, word);
    step->is_new = !number;
    if (!number)
        number = add_stub(stubs, word);
    const struct arm64_computation *computation =
        number ? &stubs->computations.items[number - 1] : NULL;
    if (!computation || computation->unit > state->last_unit)
        return false;
    step->inputs = computation->inputs;
    step->outputs = computation->outputs;
    step->cycles = computation->cycles;
    state->uses_sve |= computation->unit == ARM64_SVE;
    const void *stub = stubs->code[number];
    swap_with_stack_pointer(state, computation->stack_pointer);
    /* Writing to a SIMD register clears the rest of its SVE register. */
    bool is_done = computation->unit == ARM64_INTEGER ? arm64_call_integer(state, stub)
                   : state->uses_sve                  ? arm64_call_sve(state, stub)
                                                      : arm64_call_simd(state, stub);
    swap_with_stack_pointer(state, computation->stack_pointer);
    return is_done;
}

#endif
