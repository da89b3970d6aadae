#include "unwind/stack_roots.h"

#include "base/text.h"
#include "object/disasm/frame_recipe.h"

static const char *function_name(struct object *object, uint64_t address)
{
    struct function_entry function;
    return object && object_function(object, address, &function) ? function.name ?: "" : "";
}

const char *process_code_function(const struct process_code *code)
{
    return function_name(code->object, code->address);
}

enum go_role go_role_at(struct object *object, uint64_t address)
{
    static const struct {
        const char *name;
        enum go_role role;
    } functions[] = {
        {"runtime.goexit", GO_ROOT},
        {"runtime.mstart", GO_ROOT},
        {"runtime.rt0_go", GO_ROOT},
        {"runtime.mcall", GO_LEAVES_GOROUTINE},
        {"runtime.morestack", GO_SWITCHES_STACK},
        {"runtime.systemstack", GO_SWITCHES_STACK},
        {"runtime.asmcgocall", GO_SWITCHES_STACK},
        {"runtime.cgocallback", GO_SWITCHES_STACK},
        {"runtime.nanotime1", GO_SWITCHES_STACK},
        {"runtime.walltime", GO_SWITCHES_STACK},
        {"runtime.vgetrandom1", GO_SWITCHES_STACK},
        {"time.now", GO_SWITCHES_STACK},
        {"gogo", GO_SWITCHES_STACK},
        {"runtime.asyncPreempt", GO_INJECTED},
        {"runtime.sigpanic", GO_INJECTED},
    };
    if (!object || !object_file(object)->is_go)
        return GO_ORDINARY;
    const char *name = function_name(object, address);
    for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
        size_t length = strlen(functions[i].name);
        if (text_starts(name, functions[i].name) &&
            (!name[length] || text_equal(name + length, ".abi0")))
            return functions[i].role;
    }
    return GO_ORDINARY;
}

bool is_entry_code(struct process_code *code)
{
    enum { MAX_ENTRY_CODE = 80 };
    uint64_t entry = code->object ? object_file(code->object)->entry : 0;
    if (!entry || code->address - entry >= MAX_ENTRY_CODE)
        return false;
    /* The entry's code ends in a call or a jump, and a function may follow closely. */
    struct code_source bare = code->source;
    bare.decoder = process_code_decodes(code) ? code->source.decoder : NULL;
    bare.function_at = NULL;
    return (!bare.decoder && bare.machine != EM_AARCH64) ||
           code_reaches(&bare, entry, code->address) == REACH_PROVEN;
}

bool is_in_entry_function(const struct process_code *code)
{
    uint64_t entry = code->object ? object_file(code->object)->entry : 0;
    return entry && code_function_at(&code->source, code->address) == entry;
}

/* Without a name: a system call, a test of its result, and the clearing of the frame register. */
static bool looks_like_x86_clone(const struct process_code *code)
{
    enum { REACH = 32 };
    static const uint8_t call_and_test[] = {0x0f, 0x05, 0x85, 0xc0}, clear[] = {0x31, 0xed},
                         call_and_wide_test[] = {0x0f, 0x05, 0x48, 0x85, 0xc0};
    for (uint64_t at = code->address - REACH; at <= code->address; at++) {
        struct bytes after = code->source.bytes_at(code->source.context, at);
        if (code_has(&code->source, at, call_and_test, sizeof(call_and_test)) ||
            code_has(&code->source, at, call_and_wide_test, sizeof(call_and_wide_test)))
            return memmem(after.data, MIN(after.size, REACH), clear, sizeof(clear));
    }
    return false;
}

bool is_in_clone(const struct process_code *code)
{
    const char *name = process_code_function(code);
    if (*name)
        return text_equal(name + strspn(name, "_"), "clone") ||
               text_equal(name + strspn(name, "_"), "clone3");
    return code->object && code->source.machine == EM_X86_64 && looks_like_x86_clone(code);
}

bool is_signal_trampoline(const struct process_code *code)
{
    /* Each puts the number of rt_sigreturn in its register, and makes the system call. */
    static const uint8_t x86[] = {0xb8, 15, 0, 0, 0, 0x0f, 0x05},
                         x86_wide[] = {0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05},
                         arm64[] = {0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4};
    const struct code_source *source = &code->source;
    if (source->machine == EM_AARCH64)
        return code_has(source, code->address, arm64, sizeof(arm64));
    return source->machine == EM_X86_64 &&
           (code_has(source, code->address, x86, sizeof(x86)) ||
            code_has(source, code->address, x86_wide, sizeof(x86_wide)));
}

bool is_fiber_exit(struct process_code *code)
{
    struct unwind_rule rule;
    if (!code->object)
        return false;
    if (object_unwind_rule(code->object, code->address, &rule) && rule.is_outermost)
        return true;
    return process_code_decodes(code) && code_is_dead_end(&code->source, code->address);
}
