#include "record/samplers/softbranch/emulator.h"

struct error *emulator_open(struct emulator **emulator)
{
    *emulator = NULL;
#if defined(__AARCH64EL__)
    return arm64_emulator_open(emulator);
#elif defined(__x86_64__) && WITH_DISASSEMBLERS
    return x86_emulator_open(emulator);
#elif defined(__x86_64__)
    return error_left_out("following branches in software", "disassemblers");
#else
    return error_new(ERROR_UNSUPPORTED,
                     "branches are followed in software only on x86-64 and arm64");
#endif
}

void emulator_free(struct emulator *emulator)
{
    if (emulator)
        emulator->free(emulator);
}
