#include "base/text.h"
#include "object/disasm/instruction_set.h"
#include "os/library.h"

#include <capstone/capstone.h>
#include <stdio.h>

#define FUNCTIONS(each) \
    each(cs_open) each(cs_close) each(cs_malloc) each(cs_free) each(cs_disasm_iter)
DEFINE_LIBRARY(calls, CAPSTONE_SONAME, "capstone", FUNCTIONS);

enum { INSTRUCTION_SIZE = 4 };

struct capstone {
    csh handle;
    cs_insn *decoded;
};

static struct error *open_capstone(uint16_t machine, enum instruction_syntax syntax, void **state)
{
    (void)machine, (void)syntax;
    TRY(library_load(&calls_library));
    struct capstone capstone = {0};
    if (calls.cs_open(CS_ARCH_ARM64, CS_MODE_ARM, &capstone.handle))
        return error_new(ERROR_UNSUPPORTED, "%s was built without arm64", CAPSTONE_SONAME);
    capstone.decoded = checked(calls.cs_malloc(capstone.handle));
    *state = xmemdup(&capstone, sizeof(capstone));
    return NULL;
}

static void close_capstone(void *state)
{
    struct capstone *capstone = state;
    calls.cs_free(capstone->decoded, 1);
    calls.cs_close(&capstone->handle);
    free(capstone);
}

/* Capstone lacks the newer instructions, but they all lie in the manual's groups. */
static bool is_in_a_group(uint32_t word)
{
    bool is_sve = (word & 0x1e000000) == 0x04000000, is_sme = (word & 0x9e000000) == 0x80000000;
    return word & 0x18000000 || is_sve || is_sme;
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
    if (calls.cs_disasm_iter(capstone->handle, &code.data, &code.size, &address, capstone->decoded))
        snprintf(out->text, sizeof(out->text), "%.24s%s%.100s", decoded->mnemonic,
                 *decoded->op_str ? " " : "", decoded->op_str);
    else if (out->flow != FLOW_NEXT)
        snprintf(out->text, sizeof(out->text), "(branch) 0x%08x", word);
    else if (is_in_a_group(word))
        snprintf(out->text, sizeof(out->text), "(unknown) 0x%08x", word);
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

const struct instruction_set arm64_instructions = {INSTRUCTION_SIZE, open_capstone, read_capstone,
                                                   close_capstone, read_effect};
