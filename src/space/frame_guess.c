#include "space/frame_guess.h"

enum { LONGEST_CALL = 7 };

static bool has_prefix(struct bytes code, const char *bytes)
{
    return code.size >= strlen(bytes) && memcmp(code.data, bytes, strlen(bytes)) == 0;
}

/* Whether the function has pointed the frame register at its own frame by `address`. */
static bool has_built_frame(const struct elf_file *file, uint64_t start, uint64_t address)
{
    struct bytes code = elf_file_bytes_at(file, start);
    code.size = MIN(code.size, MIN(address - start, 32));
    const char *set_frame = file->machine == EM_AARCH64 ? "\xfd\x03\x00\x91" : "\x48\x89\xe5";
    return code.size &&
           memmem(code.data, code.size, set_frame, file->machine == EM_AARCH64 ? 4 : 3) &&
           !has_prefix(elf_file_bytes_at(file, address), "\xc3");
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
        struct function stub;
        return (caller == callee && target == start) || (object_function(caller, target, &stub) &&
                                                         stub.name && text_ends(stub.name, "@plt"));
    }
    for (int length = 2; length <= LONGEST_CALL; length++)
        if (length != 5 && end[-length] == 0xff && (end[1 - length] & 0x38) == 0x10)
            return true;
    return false;
}

/* For a function that keeps its return address where the call left it, or under a few pushes. */
static bool return_from_frameless(struct frame_state *state, const struct address_space *space,
                                  struct object *object, uint64_t start)
{
    enum { MOST_PUSHES = 7 };
    const struct architecture *architecture = state->architecture;
    if (architecture->link_register) {
        state->pc = state->registers[architecture->link_register];
        return frame_knows(state, architecture->link_register);
    }
    struct cursor code = cursor_over(elf_file_bytes_at(object_file(object), start), false);
    cursor_take(&code, has_prefix((struct bytes){code.at, cursor_left(&code)}, "\xf3\x0f\x1e\xfa")
                           ? 4
                           : 0); /* endbr64 */
    unsigned pushes = 0;
    for (; pushes < MOST_PUSHES; pushes++) {
        uint8_t byte = cursor_u8(&code);
        if (((byte == 0x41 ? cursor_u8(&code) : byte) & 0xf8) != 0x50)
            break;
    }
    for (unsigned slot = 0; slot <= pushes; slot++) {
        uint64_t at = frame_stack_pointer(state) + (uint64_t)slot * architecture->word_size,
                 candidate;
        if (frame_read(state, at, &candidate) && follows_call_to(space, candidate, object, start)) {
            state->pc = candidate;
            frame_set(state, architecture->stack_register, at + architecture->word_size);
            return true;
        }
    }
    return false;
}

/* arm64's trampoline has no CFI. The kernel saved the registers after a siginfo and a ucontext's
 * head. */
static enum step return_from_arm64_signal(struct frame_state *state)
{
    enum { SAVED_REGISTERS_AT = 128 + 176 + 8 };
    uint64_t at = frame_stack_pointer(state) + SAVED_REGISTERS_AT;
    for (unsigned number = 0; number < UNWIND_REGISTERS; number++, at += 8)
        if (!frame_read(state, at, &state->registers[number]))
            return STEP_FAILED;
    state->known = UINT32_MAX;
    return frame_read(state, at, &state->pc) ? STEP_TO_INTERRUPTED : STEP_FAILED;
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
    frame_set(state, architecture->frame_register, outer_frame);
    frame_set(state, architecture->stack_register, frame + UINT64_C(2) * architecture->word_size);
    return STEP_TO_CALLER;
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
    struct function function;
    if (location.module->kind == MODULE_VDSO &&
        object_function(object, address + !was_interrupted, &function) && function.name &&
        text_equal(function.name, "__kernel_rt_sigreturn"))
        return return_from_arm64_signal(state);
    if (is_thread_entry(object, address))
        return STEP_AT_END;
    if ((was_interrupted || !state->architecture->link_register) &&
        object_function(object, address, &function) &&
        !has_built_frame(object_file(object), function.start, address) &&
        return_from_frameless(state, space, object, function.start))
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
