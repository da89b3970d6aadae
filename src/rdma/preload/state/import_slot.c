#include "rdma/preload/state/import_slot.h"

#include <string.h>

#if defined(__x86_64__)
struct loaded_segment {
    uintptr_t start, length;
};

/* The address that the 32 bits after `opcode` refer to, or 0 if that is not what lies at `at`. */
static uintptr_t target_of(struct loaded_segment code, uintptr_t at, const char *opcode)
{
    int32_t distance;
    size_t size = strlen(opcode);
    const char *bytes = (const char *)at; /* NOLINT(performance-no-int-to-ptr) */
    if (!at || at - code.start >= code.length ||
        at - code.start + size + sizeof(distance) > code.length || memcmp(bytes, opcode, size) != 0)
        return 0;
    memcpy(&distance, bytes + size, sizeof(distance));
    return at + size + sizeof(distance) + (uintptr_t)distance;
}

#define CALL_DIRECT "\xe8"
#define CALL_BY_SLOT "\xff\x15"
#define JUMP_BY_SLOT "\xff\x25"
#define ENDBR "\xf3\x0f\x1e\xfa"
#define BND "\xf2"

uintptr_t import_slot(uintptr_t return_address, uintptr_t code_start, uintptr_t code_length)
{
    struct loaded_segment code = {code_start, code_length};
    uintptr_t stub = target_of(code, return_address - 5, CALL_DIRECT);
    uintptr_t slot = target_of(code, return_address - 6, CALL_BY_SLOT)
                         ?: target_of(code, stub, JUMP_BY_SLOT)
                         ?: target_of(code, stub, ENDBR JUMP_BY_SLOT)
                         ?: target_of(code, stub, ENDBR BND JUMP_BY_SLOT);
    return slot % sizeof(slot) ? 0 : slot;
}
#else
uintptr_t import_slot(uintptr_t return_address, uintptr_t code_start, uintptr_t code_length)
{
    (void)return_address, (void)code_start, (void)code_length;
    return 0;
}
#endif
