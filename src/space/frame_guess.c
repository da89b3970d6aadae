#include "space/frame_guess.h"

enum { LONGEST_CALL = 7, LONGEST_PROLOGUE = 48, LONGEST_ENTRY_CODE = 80, X86_RETURN = 0xc3 };

static bool skip_prefix(struct cursor *code, const char *bytes)
{
    return cursor_left(code) >= strlen(bytes) && memcmp(code->at, bytes, strlen(bytes)) == 0 &&
           cursor_take(code, strlen(bytes));
}

static struct cursor code_at(const struct elf_file *file, uint64_t address, uint64_t most)
{
    struct bytes code = elf_file_bytes_at(file, address);
    return cursor_over((struct bytes){code.data, MIN(code.size, most)}, false);
}

static bool has_bytes(struct cursor code, const char *bytes)
{
    return memmem(code.at, cursor_left(&code), bytes, strlen(bytes));
}

static bool has_arm64_instruction(struct cursor code, uint32_t mask, uint32_t wanted)
{
    while (cursor_left(&code) >= 4)
        if ((cursor_u32(&code) & mask) == wanted)
            return true;
    return false;
}

/* Whether the frame register points at the function's own frame at `address`. */
static bool has_built_frame(const struct elf_file *file, uint64_t start, uint64_t address)
{
    struct cursor prologue = code_at(file, start, MIN(address - start, LONGEST_PROLOGUE)),
                  next = code_at(file, address, 4);
    if (file->machine == EM_AARCH64)
        return has_arm64_instruction(prologue, 0xffc003ff, 0x910003fd) && /* add x29, sp, N */
               !has_arm64_instruction(next, 0xfffffbff, 0xd65f0bff) &&    /* retaa, retab */
               !has_arm64_instruction(next, 0xffffffbf, 0xd50323bf) &&    /* autiasp, autibsp */
               cursor_u32(&next) != 0xd65f03c0;                           /* ret */
    /* mov %rsp, %rbp; or, in Go before 1.21, lea N(%rsp), %rbp */
    return (has_bytes(prologue, "\x48\x89\xe5") || has_bytes(prologue, "\x48\x8d\x6c\x24") ||
            has_bytes(prologue, "\x48\x8d\xac\x24")) &&
           cursor_u8(&next) != X86_RETURN;
}

/* The start of the table of stubs that holds the address; 0 if none does. */
static uint64_t plt_around(const struct elf_file *file, uint64_t address)
{
    vector_each(section, &file->sections)
        if (address - section->header.sh_addr < section->header.sh_size &&
            (text_starts(section->name, ".plt") || text_equal(section->name, ".iplt")))
            return section->header.sh_addr;
    return 0;
}

/* Whether the x86 instruction before `return_address` can have called the function at `start`. */
static bool follows_call_to(const struct address_space *space, uint64_t return_address,
                            const struct object *callee, uint64_t start)
{
    const struct mapping *mapping = address_space_find(space, return_address);
    uint64_t address;
    struct object *caller =
        mapping ? location_object(
                      (struct location){mapping->module, return_address + mapping->bias}, &address)
                : NULL;
    struct bytes before =
        caller ? elf_file_bytes_at(object_file(caller), address - LONGEST_CALL) : (struct bytes){0};
    if (before.size < LONGEST_CALL)
        return false;
    const uint8_t *end = before.data + LONGEST_CALL;
    if (end[-5] == 0xe8) {
        struct cursor operand = {end - 4, end, false, false};
        uint64_t target = address + (uint64_t)(int32_t)cursor_u32(&operand);
        return (caller == callee && target == start) || plt_around(object_file(caller), target);
    }
    for (int length = 2; length <= LONGEST_CALL; length++)
        if (length != 5 && end[-length] == 0xff && (end[1 - length] & 0x38) == 0x10)
            return true;
    return false;
}

static bool return_by_slot(struct frame_state *state, const struct address_space *space,
                           const struct object *object, uint64_t start, unsigned slot)
{
    const struct architecture *architecture = state->architecture;
    uint64_t at = frame_stack_pointer(state) + (uint64_t)slot * architecture->word_size, candidate;
    if (!frame_read(state, at, &candidate) || !follows_call_to(space, candidate, object, start))
        return false;
    state->pc = candidate;
    frame_set(state, architecture->stack_register, at + architecture->word_size);
    return true;
}

/* How many words the pushes and the subtraction that open an x86 function put on the stack. */
static unsigned opening_words(struct cursor code)
{
    skip_prefix(&code, "\xf3\x0f\x1e\xfa"); /* endbr64 */
    for (unsigned words = 0;; words++) {
        if (skip_prefix(&code, "\x48\x83\xec"))
            return words + cursor_u8(&code) / 8;
        skip_prefix(&code, "\x41");
        if ((cursor_u8(&code) & 0xf8) != 0x50)
            return words;
    }
}

/* For x86 code that has built no frame. An epilogue or a PLT stub may be at any depth. */
static bool return_by_stack(struct frame_state *state, const struct address_space *space,
                            const struct object *object, uint64_t start, uint64_t address)
{
    enum { PLT_PUSHES = 2 };
    const struct elf_file *file = object_file(object);
    bool is_stub = plt_around(file, address);
    unsigned words = opening_words(code_at(file, start, MIN(address - start, LONGEST_PROLOGUE)));
    struct cursor next = code_at(file, address, 1);
    if (!is_stub && cursor_u8(&next) != X86_RETURN &&
        return_by_slot(state, space, object, start, words))
        return true;
    for (unsigned slot = 0; slot <= (is_stub ? PLT_PUSHES : words); slot++)
        if (return_by_slot(state, space, object, start, slot))
            return true;
    return false;
}

/* For arm64 code that has built no frame. After a call of its own, the link register is spent. */
static bool return_by_link(struct frame_state *state, const struct elf_file *file, uint64_t start,
                           uint64_t address)
{
    struct cursor passed = code_at(file, start, address - start);
    bool has_called = has_arm64_instruction(passed, 0xfc000000, 0x94000000) || /* bl */
                      has_arm64_instruction(passed, 0xfffffc1f, 0xd63f0000);   /* blr */
    bool has_restored = has_arm64_instruction(passed, 0x3c407c00, 0x28407800); /* ldp _, x30 */
    if ((has_called && !has_restored) || !frame_knows(state, state->architecture->link_register))
        return false;
    state->pc = state->registers[state->architecture->link_register];
    state->stack_pointer_is_lower_bound =
        has_arm64_instruction(passed, 0xff8003ff, 0xd10003ff) || /* sub sp, sp, N */
        has_arm64_instruction(passed, 0x3bc003e0, 0x298003e0) || /* stp .., [sp, N]! */
        has_arm64_instruction(passed, 0x3b600fe0, 0x38000fe0);   /* str .., [sp, N]! */
    return true;
}

static bool return_from_frameless(struct frame_state *state, const struct address_space *space,
                                  struct object *object, uint64_t address)
{
    const struct elf_file *file = object_file(object);
    struct function function;
    if (!object_function(object, address, &function))
        function.start = plt_around(file, address); /* the table's head has no symbol */
    if (!function.start || has_built_frame(file, function.start, address))
        return false;
    return state->architecture->link_register
               ? return_by_link(state, file, function.start, address)
               : return_by_stack(state, space, object, function.start, address);
}

/* The dynamic loader's first instructions have no CFI, and no frame yet. */
static bool is_process_entry(const struct frame_state *state, const struct elf_file *file,
                             uint64_t address)
{
    unsigned frame_register = state->architecture->frame_register;
    return address - file->entry < LONGEST_ENTRY_CODE && frame_knows(state, frame_register) &&
           !state->registers[frame_register];
}

static enum step follow_frame_pointer(struct frame_state *state, bool was_interrupted)
{
    const struct architecture *architecture = state->architecture;
    if (!frame_knows(state, architecture->frame_register))
        return STEP_FAILED;
    uint64_t frame = state->registers[architecture->frame_register], outer_frame;
    if (!frame)
        return was_interrupted ? STEP_FAILED : STEP_AT_END;
    if (frame < frame_stack_pointer(state) || frame % architecture->word_size ||
        !frame_read(state, frame, &outer_frame) ||
        !frame_read(state, frame + architecture->word_size, &state->pc))
        return STEP_FAILED;
    state->known = 0;
    state->stack_pointer_is_lower_bound = architecture->link_register;
    frame_set(state, architecture->frame_register, outer_frame);
    frame_set(state, architecture->stack_register, frame + UINT64_C(2) * architecture->word_size);
    return STEP_TO_CALLER;
}

/* mov x8, __NR_rt_sigreturn; svc 0 */
static bool is_arm64_trampoline(const struct elf_file *file, uint64_t address)
{
    struct cursor code = code_at(file, address, 8);
    return cursor_u64(&code) == 0xd4000001d2801168;
}

/* arm64's trampoline has no CFI. The kernel saved the registers after a siginfo and a ucontext's
 * head. */
static enum step return_from_arm64_signal(struct frame_state *state)
{
    enum { SAVED_REGISTERS_AT = 128 + 176 + 8 };
    if (state->stack_pointer_is_lower_bound)
        return follow_frame_pointer(state, false);
    uint64_t at = frame_stack_pointer(state) + SAVED_REGISTERS_AT;
    for (unsigned number = 0; number < UNWIND_REGISTERS; number++, at += 8)
        if (!frame_read(state, at, &state->registers[number]))
            return STEP_FAILED;
    state->known = UINT32_MAX;
    return frame_read(state, at, &state->pc) ? STEP_TO_INTERRUPTED : STEP_FAILED;
}

enum step frame_guess_caller(struct frame_state *state, const struct address_space *space,
                             struct location location, bool was_interrupted)
{
    if (location.module->kind == MODULE_JIT)
        return follow_frame_pointer(state, was_interrupted);
    uint64_t address;
    struct object *object = location_object(location, &address);
    /* A file that is missing may well have no frame pointers, and following one would skip callers.
     */
    if (!object || !object_has_code(object))
        return STEP_FAILED;
    if (state->architecture->link_register &&
        is_arm64_trampoline(object_file(object), address + !was_interrupted))
        return return_from_arm64_signal(state);
    if (is_thread_entry(object, address) || is_process_entry(state, object_file(object), address))
        return STEP_AT_END;
    if ((was_interrupted || !state->architecture->link_register) &&
        return_from_frameless(state, space, object, address))
        return STEP_TO_CALLER;
    return follow_frame_pointer(state, was_interrupted);
}

bool is_thread_entry(struct object *object, uint64_t address)
{
    static const char *const go_entries[] = {"runtime.goexit",    "runtime.mstart",
                                             "runtime.rt0_go",    "runtime.mcall",
                                             "runtime.morestack", "runtime.systemstack"};
    const struct elf_file *file = object_file(object);
    struct function function;
    if (!elf_file_section(file, ".go.buildinfo") || !object_function(object, address, &function) ||
        !function.name)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(go_entries); i++) {
        size_t length = strlen(go_entries[i]);
        if (strncmp(function.name, go_entries[i], length) == 0 &&
            (!function.name[length] || text_equal(function.name + length, ".abi0")))
            return true;
    }
    return false;
}
