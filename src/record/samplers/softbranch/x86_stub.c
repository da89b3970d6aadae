#if defined(__x86_64__) && WITH_DISASSEMBLERS

#include "record/samplers/softbranch/x86_stub.h"

#include "base/alloc.h"
#include "os/library.h"

#include <string.h>

#define FUNCTIONS(each)                                                         \
    each(ZydisEncoderDecodedInstructionToEncoderRequest)                        \
        each(ZydisEncoderEncodeInstructionAbsolute) each(ZydisRegisterGetClass) \
            each(ZydisRegisterGetLargestEnclosing)
DEFINE_LIBRARY(zydis, ZYDIS_SONAME, "zydis", FUNCTIONS);

enum { STATE_ROOM = 8192, CODE_ROOM = 32 << 20, MAX_STUB_LENGTH = 512 };
_Static_assert(sizeof(struct x86_state) <= STATE_ROOM, "code must not share the state's pages");

/* An instruction that ends in the distance to its operand. */
struct move {
    uint8_t size, bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
};

enum direction { LOAD, STORE };

struct x86_stubs {
    struct x86_state *state; /* the code follows, within reach of a relative address */
    uint8_t *recovery, *first, *end;
    unsigned vector_size;
    /* An SSE instruction keeps the upper part of a vector, so it needs only narrow moves. */
    struct move moves[X86_FLAGS][2], narrow_moves[16][2];
};

struct x86_state *x86_stubs_state(struct x86_stubs *stubs)
{
    return stubs->state;
}

unsigned x86_register_number(ZydisRegister name)
{
    ZydisRegister whole = zydis.ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    if (whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15)
        return whole - ZYDIS_REGISTER_RAX;
    if (whole >= ZYDIS_REGISTER_ZMM0 && whole <= ZYDIS_REGISTER_ZMM31)
        return X86_FIRST_VECTOR + whole - ZYDIS_REGISTER_ZMM0;
    if (name >= ZYDIS_REGISTER_K0 && name <= ZYDIS_REGISTER_K7)
        return X86_FIRST_MASK + name - ZYDIS_REGISTER_K0;
    ZydisRegisterClass class = zydis.ZydisRegisterGetClass(name);
    if (class == ZYDIS_REGCLASS_X87 || class == ZYDIS_REGCLASS_MMX ||
        (name >= ZYDIS_REGISTER_X87CONTROL && name <= ZYDIS_REGISTER_X87TAG))
        return X86_X87;
    return class == ZYDIS_REGCLASS_FLAGS ? X86_FLAGS : X86_NO_REGISTER;
}

static ZydisEncoderOperand memory_operand(const void *place, unsigned size)
{
    return (ZydisEncoderOperand){
        ZYDIS_OPERAND_TYPE_MEMORY,
        .mem = {ZYDIS_REGISTER_RIP, .displacement = (intptr_t)place, .size = (uint16_t)size}};
}

static void make_moves(struct move moves[2], ZydisMnemonic mnemonic, unsigned name, unsigned size)
{
    for (enum direction direction = LOAD; direction <= STORE; direction++) {
        ZydisEncoderRequest request = {ZYDIS_MACHINE_MODE_LONG_64, .mnemonic = mnemonic};
        ZydisEncoderOperand *operand = request.operands,
                            sides[] = {{ZYDIS_OPERAND_TYPE_REGISTER, .reg.value = name},
                                       memory_operand(NULL, size)};
        *operand++ = sides[direction];
        if (mnemonic == ZYDIS_MNEMONIC_VMOVDQU64)
            *operand++ =
                (ZydisEncoderOperand){ZYDIS_OPERAND_TYPE_REGISTER, .reg.value = ZYDIS_REGISTER_K0};
        *operand++ = sides[!direction];
        request.operand_count = (uint8_t)(operand - request.operands);
        ZyanUSize length = sizeof(moves->bytes);
        if (ZYAN_SUCCESS(zydis.ZydisEncoderEncodeInstructionAbsolute(
                &request, moves[direction].bytes, &length, 0)))
            moves[direction].size = (uint8_t)length;
    }
}

/* Registers that this processor lacks get none. */
static void make_all_moves(struct x86_stubs *stubs)
{
    for (unsigned i = 0; i < 16; i++) {
        make_moves(stubs->moves[i], ZYDIS_MNEMONIC_MOV, ZYDIS_REGISTER_RAX + i, 8);
        make_moves(stubs->narrow_moves[i], ZYDIS_MNEMONIC_MOVDQU, ZYDIS_REGISTER_XMM0 + i, 16);
        if (stubs->vector_size == 32)
            make_moves(stubs->moves[X86_FIRST_VECTOR + i], ZYDIS_MNEMONIC_VMOVDQU,
                       ZYDIS_REGISTER_YMM0 + i, 32);
    }
    for (unsigned i = 0; stubs->vector_size == 64 && i < 32; i++) {
        make_moves(stubs->moves[X86_FIRST_VECTOR + i], ZYDIS_MNEMONIC_VMOVDQU64,
                   ZYDIS_REGISTER_ZMM0 + i, 64);
        if (i < 8)
            make_moves(stubs->moves[X86_FIRST_MASK + i], ZYDIS_MNEMONIC_KMOVQ,
                       ZYDIS_REGISTER_K0 + i, 8);
    }
}

static void emit(struct x86_stubs *stubs, const void *bytes, size_t size)
{
    stubs->end = mempcpy(stubs->end, bytes, size);
}

static void emit_distance(struct x86_stubs *stubs, const volatile void *place)
{
    int32_t distance = (int32_t)((const volatile uint8_t *)place - (stubs->end + 4));
    emit(stubs, &distance, sizeof(distance));
}

#define EMIT(stubs, code) emit(stubs, code, sizeof(code) - 1)
#define EMIT_WITH(stubs, code, place) (EMIT(stubs, code), emit_distance(stubs, place))
#define PUSH_MEMORY "\xff\x35"
#define POP_MEMORY "\x8f\x05"
#define INCREMENT_BYTE "\xfe\x05"
#define PUSHF "\x9c"
#define POPF "\x9d"
#define FXSAVE "\x48\x0f\xae\x05"
#define FXRSTOR "\x48\x0f\xae\x0d"
#define LDMXCSR "\x0f\xae\x15"
#define STMXCSR "\x0f\xae\x1d"
#define FNINIT "\xdb\xe3"
#define VZEROUPPER "\xc5\xf8\x77"
#define RET "\xc3"

/* What a stub has to move, and how. */
struct needs {
    uint64_t used, changed;
    bool is_legacy, rounds;
    unsigned stack_pointer; /* the register that stands in for it, so that ours stays valid */
};

static bool emit_moves(struct x86_stubs *stubs, const struct needs *needs, enum direction direction)
{
    struct x86_state *state = stubs->state;
    uint64_t wanted = direction == LOAD ? needs->used : needs->changed;
    for (wanted %= X86_BIT(X86_FLAGS); wanted; wanted &= wanted - 1) {
        unsigned number = (unsigned)__builtin_ctzll(wanted), vector = number - X86_FIRST_VECTOR;
        const struct move *move =
            needs->is_legacy && vector < 16
                ? &stubs->narrow_moves[vector][direction]
                : &stubs->moves[number == X86_RSP ? needs->stack_pointer : number][direction];
        if (!move->size)
            return false;
        emit(stubs, move->bytes, move->size - 4U);
        emit_distance(stubs, number < X86_FIRST_VECTOR ? (void *)&state->general[number]
                             : number < X86_FIRST_MASK
                                 ? (void *)state->vectors[vector]
                                 : (void *)&state->masks[number - X86_FIRST_MASK]);
    }
    return true;
}

static uint32_t flags_changed(const ZydisDecodedInstruction *instruction)
{
    const ZydisAccessedFlags *flags = instruction->cpu_flags;
    return flags ? flags->modified | flags->set_0 | flags->set_1 | flags->undefined : 0;
}

static bool only_computes(const ZydisDecodedInstruction *instruction)
{
#define KIND(name) [ZYDIS_CATEGORY_##name] = true
    static const bool kinds[ZYDIS_CATEGORY_MAX_VALUE + 1] = {
        KIND(ADOX_ADCX),     KIND(AES),         KIND(AVX),       KIND(AVX2),      KIND(AVX512),
        KIND(AVX512_BITALG), KIND(AVX512_VBMI), KIND(BINARY),    KIND(BITBYTE),   KIND(BLEND),
        KIND(BMI1),          KIND(BMI2),        KIND(BROADCAST), KIND(CMOV),      KIND(COMPRESS),
        KIND(CONFLICT),      KIND(CONVERT),     KIND(DATAXFER),  KIND(EXPAND),    KIND(FCMOV),
        KIND(FLAGOP),        KIND(GFNI),        KIND(IFMA),      KIND(KMASK),     KIND(LOGICAL),
        KIND(LOGICAL_FP),    KIND(LZCNT),       KIND(MMX),       KIND(PCLMULQDQ), KIND(RDRAND),
        KIND(ROTATE),        KIND(SEMAPHORE),   KIND(SETCC),     KIND(SHA),       KIND(SHIFT),
        KIND(SSE),           KIND(STTNI),       KIND(VAES),      KIND(VBMI2),     KIND(VFMA),
        KIND(X87_ALU),       KIND(VPCLMULQDQ)};
    return (kinds[instruction->meta.category] || instruction->mnemonic == ZYDIS_MNEMONIC_RDTSC) &&
           !(flags_changed(instruction) & ~(uint32_t)X86_ARITHMETIC_FLAGS) &&
           !(instruction->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED);
}

static bool is_plain_memory(const ZydisDecodedOperand *operand)
{
    return operand->mem.type == ZYDIS_MEMOP_TYPE_MEM &&
           operand->visibility != ZYDIS_OPERAND_VISIBILITY_HIDDEN && operand->size &&
           operand->size <= 8 * X86_WIDEST_OPERAND;
}

static bool find_needs(const struct x86_decoded *decoded, struct needs *needs)
{
    const ZydisDecodedInstruction *instruction = &decoded->instruction;
    ZydisInstructionCategory category = instruction->meta.category;
    *needs =
        (struct needs){.is_legacy = instruction->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY};
    if (category == ZYDIS_CATEGORY_X87_ALU || category == ZYDIS_CATEGORY_MMX)
        needs->used = X86_BIT(X86_X87);
    /* Zydis 4.0 lists no flags operand for cmc and adcx, and takes roundsd's for integers. */
    if (flags_changed(instruction)) {
        needs->used |= X86_BIT(X86_FLAGS);
        needs->changed |= X86_BIT(X86_FLAGS);
    }
    needs->rounds = instruction->mnemonic == ZYDIS_MNEMONIC_ROUNDSD ||
                    instruction->mnemonic == ZYDIS_MNEMONIC_ROUNDSS;
    for (const ZydisDecodedOperand *operand = decoded->operands;
         operand < decoded->operands + instruction->operand_count; operand++) {
        bool is_written = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && !is_plain_memory(operand))
            return false;
        needs->rounds |= operand->element_type >= ZYDIS_ELEMENT_TYPE_FLOAT16 &&
                         operand->element_type <= ZYDIS_ELEMENT_TYPE_FLOAT64 &&
                         category != ZYDIS_CATEGORY_DATAXFER;
        if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER)
            continue;
        if (operand->reg.value == ZYDIS_REGISTER_MXCSR) {
            needs->rounds = true;
            continue;
        }
        unsigned number = x86_register_number(operand->reg.value);
        if (number == X86_NO_REGISTER)
            return false;
        needs->used |= X86_BIT(number);
        needs->changed |= is_written ? X86_BIT(number) : 0;
    }
    needs->stack_pointer = 8 + (unsigned)__builtin_ctzll(~(needs->used >> 8));
    return true;
}

static ZydisRegister without_stack_pointer(ZydisRegister name, unsigned stand_in)
{
    switch (name) {
    case ZYDIS_REGISTER_RSP:
        return ZYDIS_REGISTER_R8 + stand_in - 8;
    case ZYDIS_REGISTER_ESP:
        return ZYDIS_REGISTER_R8D + stand_in - 8;
    case ZYDIS_REGISTER_SP:
        return ZYDIS_REGISTER_R8W + stand_in - 8;
    case ZYDIS_REGISTER_SPL:
        return ZYDIS_REGISTER_R8B + stand_in - 8;
    default:
        return name;
    }
}

static bool emit_instruction(struct x86_stubs *stubs, const struct x86_decoded *decoded,
                             const struct needs *needs)
{
    ZydisEncoderRequest request;
    if (ZYAN_FAILED(zydis.ZydisEncoderDecodedInstructionToEncoderRequest(
            &decoded->instruction, decoded->operands, decoded->instruction.operand_count_visible,
            &request)))
        return false;
    request.prefixes = 0;
    request.address_size_hint = ZYDIS_ADDRESS_SIZE_HINT_NONE;
    for (ZydisEncoderOperand *operand = request.operands;
         operand < request.operands + request.operand_count; operand++) {
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
            *operand = memory_operand(stubs->state->operand, operand->mem.size);
        operand->reg.value = without_stack_pointer(operand->reg.value, needs->stack_pointer);
    }
    ZyanUSize length = ZYDIS_MAX_INSTRUCTION_LENGTH;
    if (ZYAN_FAILED(zydis.ZydisEncoderEncodeInstructionAbsolute(&request, stubs->end, &length,
                                                                (uintptr_t)stubs->end)))
        return false;
    stubs->end += length;
    return true;
}

static bool emit_stub(struct x86_stubs *stubs, const struct x86_decoded *decoded,
                      const struct needs *needs)
{
    struct x86_state *state = stubs->state;
    bool has_x87 = needs->used & X86_BIT(X86_X87);
    if (has_x87)
        EMIT_WITH(stubs, FXRSTOR, state->x87);
    if (needs->rounds)
        EMIT_WITH(stubs, LDMXCSR, &state->mxcsr);
    if (needs->used & X86_BIT(X86_FLAGS))
        EMIT_WITH(stubs, PUSH_MEMORY, &state->flags), EMIT(stubs, POPF);
    if (!emit_moves(stubs, needs, LOAD) || !emit_instruction(stubs, decoded, needs) ||
        !emit_moves(stubs, needs, STORE))
        return false;
    if (needs->changed & X86_BIT(X86_FLAGS))
        EMIT_WITH(stubs, PUSHF POP_MEMORY, &state->flags);
    if (needs->rounds)
        EMIT_WITH(stubs, STMXCSR, &state->mxcsr);
    if (has_x87)
        EMIT_WITH(stubs, FXSAVE, state->x87), EMIT(stubs, FNINIT);
    if (needs->rounds || has_x87)
        EMIT_WITH(stubs, LDMXCSR, &state->own_mxcsr);
    if (!needs->is_legacy && stubs->vector_size > 16)
        EMIT(stubs, VZEROUPPER);
    EMIT(stubs, RET);
    return true;
}

const void *x86_stub_make(struct x86_stubs *stubs, const struct x86_decoded *decoded)
{
    uint8_t *start = stubs->end;
    struct needs needs;
    if (only_computes(&decoded->instruction) && find_needs(decoded, &needs) &&
        emit_stub(stubs, decoded, &needs))
        return start;
    stubs->end = start;
    return NULL;
}

bool x86_stubs_are_full(const struct x86_stubs *stubs)
{
    return stubs->end + MAX_STUB_LENGTH > stubs->recovery + CODE_ROOM;
}

void x86_stubs_clear(struct x86_stubs *stubs)
{
    stubs->end = stubs->first;
}

bool x86_stub_run(struct x86_stubs *stubs, const void *stub)
{
    stubs->state->has_faulted = false;
    /* It steps over the red zone, and saves the frame pointer, which cannot be listed. */
    __asm__ volatile(
        "lea -128(%%rsp), %%rsp; push %%rbp; call *%0; pop %%rbp; lea 128(%%rsp), %%rsp"
        : "+a"(stub)
        :
        : "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15",
          "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10",
          "xmm11", "xmm12", "xmm13", "xmm14", "xmm15", "cc", "memory");
    return !stubs->state->has_faulted;
}

struct error *x86_stubs_open(struct x86_stubs **result)
{
    TRY(library_load(&zydis_library));
    uint8_t *room;
    TRY(stub_memory_open(STATE_ROOM, CODE_ROOM, &room));
    struct x86_stubs *stubs = xmalloc(sizeof(*stubs));
    *stubs = (struct x86_stubs){
        .state = (struct x86_state *)room,
        .recovery = room + STATE_ROOM,
        .end = room + STATE_ROOM,
        .vector_size = __builtin_cpu_supports("avx512bw") ? 64
                       : __builtin_cpu_supports("avx")    ? 32
                                                          : 16,
    };
    make_all_moves(stubs);
    stubs->state->own_mxcsr = __builtin_ia32_stmxcsr();
    EMIT_WITH(stubs, FNINIT LDMXCSR, &stubs->state->own_mxcsr);
    EMIT_WITH(stubs, INCREMENT_BYTE, &stubs->state->has_faulted);
    EMIT(stubs, RET);
    stubs->first = stubs->end;
    *result = stubs;
    return NULL;
}

void x86_stubs_free(struct x86_stubs *stubs)
{
    if (!stubs)
        return;
    stub_memory_close();
    free(stubs);
}

#endif
