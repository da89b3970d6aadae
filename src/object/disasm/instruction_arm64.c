#include "base/text.h"
#include "object/disasm/instruction_set.h"

#include <capstone/capstone.h>
#include <stdio.h>

#define QUOTED(token) #token
#define CAPSTONE_LIBRARY(major) "libcapstone.so." QUOTED(major)

enum { INSTRUCTION_SIZE = 4 };

struct capstone {
    void *library;
    csh handle;
    cs_insn *decoded;
    __typeof__(cs_disasm_iter) *decode;
};

static void *open_capstone(void *library, uint16_t machine, enum instruction_syntax syntax)
{
    (void)machine;
    (void)syntax;
    struct capstone capstone = {library, .decode = LOADED_FUNCTION(library, cs_disasm_iter)};
    if (LOADED_FUNCTION(library, cs_open)(CS_ARCH_ARM64, CS_MODE_ARM, &capstone.handle))
        return NULL;
    capstone.decoded = checked(LOADED_FUNCTION(library, cs_malloc)(capstone.handle));
    return xmemdup(&capstone, sizeof(capstone));
}

static void close_capstone(void *state)
{
    struct capstone *capstone = state;
    LOADED_FUNCTION(capstone->library, cs_free)(capstone->decoded, 1);
    LOADED_FUNCTION(capstone->library, cs_close)(&capstone->handle);
    free(capstone);
}

static bool read_capstone(void *state, struct bytes code, struct instruction *out)
{
    struct capstone *capstone = state;
    struct cursor bytes = cursor_over(code, false);
    uint32_t word = cursor_u32(&bytes);
    uint64_t address = out->address;
    const cs_insn *decoded = capstone->decoded;
    struct effect effect = arm64_effect(word, address);
    out->flow = effect.flow;
    out->target = effect.destination;
    out->has_target = effect.is_direct;
    out->size = INSTRUCTION_SIZE;
    if (capstone->decode(capstone->handle, &code.data, &code.size, &address, capstone->decoded))
        snprintf(out->text, sizeof(out->text), "%.24s%s%.100s", decoded->mnemonic,
                 *decoded->op_str ? " " : "", decoded->op_str);
    else if (out->flow != FLOW_NEXT)
        snprintf(out->text, sizeof(out->text), "(branch) 0x%08x", word);
    return *out->text;
}

static bool read_effect(void *state, struct bytes code, uint64_t address, struct effect *effect)
{
    (void)state;
    struct cursor bytes = cursor_over(code, false);
    uint32_t word = cursor_u32(&bytes);
    if (!bytes.failed)
        *effect = arm64_effect(word, address);
    return !bytes.failed;
}

const struct instruction_set arm64_instructions = {CAPSTONE_LIBRARY(CS_API_MAJOR),
                                                   "Capstone",
                                                   INSTRUCTION_SIZE,
                                                   open_capstone,
                                                   read_capstone,
                                                   close_capstone,
                                                   read_effect};
