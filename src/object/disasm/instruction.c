#include "object/disasm/instruction.h"

#include "object/disasm/instruction_set.h"

#include <elf.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

struct decoder {
    const struct instruction_set *set;
    void *state;
};

static struct error *missing_library(const struct instruction_set *set)
{
    return error_new(ERROR_ABSENT, "decoding instructions needs %s; install %s", set->library,
                     set->package);
}

struct error *instruction_set_load(const struct instruction_set *set, void **library)
{
    *library = dlopen(set->library, RTLD_NOW);
    return *library ? NULL : missing_library(set);
}

struct error *decoder_open(uint16_t machine, enum instruction_syntax syntax,
                           struct decoder **decoder)
{
    if (machine != EM_X86_64 && machine != EM_386 && machine != EM_AARCH64)
        return error_new(ERROR_UNSUPPORTED, "only x86 and arm64 instructions can be decoded");
    const struct instruction_set *set =
        machine == EM_AARCH64 ? &arm64_instructions : &x86_instructions;
    void *library = NULL;
    TRY(instruction_set_load(set, &library));
    struct decoder opened = {set, set->open(library, machine, syntax)};
    if (!opened.state)
        return missing_library(set);
    *decoder = xmemdup(&opened, sizeof(opened));
    return NULL;
}

void decoder_free(struct decoder *decoder)
{
    if (decoder)
        decoder->set->close(decoder->state);
    free(decoder);
}

bool decoder_read(struct decoder *decoder, struct bytes code, uint64_t address,
                  struct instruction *instruction)
{
    *instruction = (struct instruction){.address = address};
    if (code.size && decoder->set->read(decoder->state, code, instruction))
        return true;
    *instruction = (struct instruction){.address = address, .size = decoder->set->smallest_size};
    struct cursor bytes = cursor_over(code, false);
    snprintf(instruction->text, sizeof(instruction->text), "(unknown) 0x%0*" PRIx64,
             2 * instruction->size, cursor_uint(&bytes, MIN(instruction->size, code.size)));
    return false;
}

struct effect decoder_effect(struct decoder *decoder, struct bytes code, uint64_t address)
{
    struct effect effect = effect_blank();
    if (!code.size || !decoder->set->effect(decoder->state, code, address, &effect))
        effect.written = UINT32_MAX;
    return effect;
}
