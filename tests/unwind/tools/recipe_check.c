/*
 * recipe_check FILE STRIDE [bare]
 * Derives recipes at every STRIDEth instruction of a file, and compares them with its CFI. With
 * `bare`, it does so as if the file had no symbols.
 */
#include "base/text.h"
#include "object/disasm/frame_recipe.h"
#include "object/elf/cfi.h"

#include <inttypes.h>
#include <stdio.h>

struct subject {
    struct elf_file *file;
    struct cfi *cfi;
    size_t asked, sure, wrong;
};

static struct bytes bytes_at(void *context, uint64_t address)
{
    return elf_file_bytes_at(((struct subject *)context)->file, address);
}

static uint64_t function_at(void *context, uint64_t address)
{
    struct frame_description function;
    return cfi_find(((struct subject *)context)->cfi, address, &function) ? function.start : 0;
}

static void check(struct subject *subject, const struct code_source *code,
                  const struct frame_description *function, uint64_t address, bool is_caller)
{
    struct unwind_rule rule;
    struct frame_recipe recipe;
    if (!cfi_rule(function, address - is_caller, &rule) || rule.cfa.source != SOURCE_REGISTER ||
        rule.is_outermost)
        return;
    subject->asked++;
    if (!frame_recipe_derive(code, address, is_caller, RECIPE_TO_RETURN, &recipe) ||
        !recipe.is_sure)
        return;
    subject->sure++;
    const struct formula *top = &recipe.stack_pointer;
    if (!top->loads && top->base == rule.cfa.number && top->offsets[0] != rule.cfa.operand &&
        subject->wrong++ < 10)
        fprintf(stderr, "%" PRIx64 ": %d, but the CFI has %d\n", address, top->offsets[0],
                rule.cfa.operand);
}

int main(int argc, char **argv)
{
    struct subject subject = {0};
    OWNED(decoder_free) struct decoder *decoder = NULL;
    if (argc < 3 || !succeeded(elf_file_open(argv[1], &subject.file)) || !subject.file ||
        (subject.file->machine != EM_AARCH64 &&
         !succeeded(decoder_open(subject.file->machine, SYNTAX_DEFAULT, &decoder))))
        return 2;
    subject.cfi = cfi_from_eh_frame(subject.file);
    struct code_source code = {subject.file->machine, decoder, &subject, bytes_at,
                               argc > 3 ? NULL : function_at};
    const GElf_Shdr *text = &elf_file_section(subject.file, ".text")->header;
    size_t stride = strtoul(argv[2], NULL, 10) ?: 1, count = 0;
    for (uint64_t at = text->sh_addr; at < text->sh_addr + text->sh_size;) {
        struct frame_description function;
        struct effect effect = code_effect_at(&code, at);
        bool is_call = effect.flow == FLOW_CALL;
        /* Padding never runs. */
        if (cfi_find(subject.cfi, at, &function) && effect.kind != EFFECT_FILLER &&
            count++ % stride == 0)
            check(&subject, &code, &function, at + (is_call ? effect.size : 0), is_call);
        at += MAX(effect.size, 1);
    }
    printf("%zu %zu %zu\n", subject.asked, subject.sure, subject.wrong);
    cfi_free(subject.cfi);
    elf_file_close(subject.file);
    return 0;
}
