/* For each address on stdin, prints the CFA's rule in a file: "exp", or a register and an offset.
 */
#include "object/elf/cfi.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    OWNED(elf_file_close) struct elf_file *file = NULL;
    if (argc != 2 || !succeeded(elf_file_open(argv[1], &file)))
        return 2;
    struct cfi *cfi = cfi_from_eh_frame(file);
    for (char line[32]; fgets(line, sizeof(line), stdin);) {
        uint64_t address = strtoull(line, NULL, 16);
        struct frame_description description;
        struct unwind_rule rule;
        if (!cfi_find(cfi, address, &description) || !cfi_rule(&description, address, &rule))
            puts("none");
        else if (rule.cfa.source == SOURCE_REGISTER)
            printf("%d%+d\n", rule.cfa.number, rule.cfa.operand);
        else
            puts("exp");
    }
    cfi_free(cfi);
    return 0;
}
