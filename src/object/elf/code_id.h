/*
 * Tells apart files that share a build-id. patchelf keeps the id and moves the code in the file,
 * and BOLT gives one id to every arrangement of a program.
 */
#pragma once

#include "object/elf/elf_file.h"

/*
 * A hash of the code and its addresses, which stripping keeps, and in the lowest bits one of where
 * in the file the code lies. 0 for a file without code or without sections.
 */
uint64_t elf_file_code_id(const struct elf_file *file);

/* For a file that was replaced before it could be read. It is no file's. */
enum { CODE_ID_LOST = 1, CODE_ID_PLACE_BITS = 12 };

/* Whether the same instructions are at the same addresses, wherever they lie in the files. */
static inline bool code_ids_match(uint64_t a, uint64_t b)
{
    return a >> CODE_ID_PLACE_BITS == b >> CODE_ID_PLACE_BITS;
}

/* Whether a tool has rearranged the code since linking, so that the build-id says little. */
bool elf_file_is_rewritten(const struct elf_file *file);
/* For two files with one build-id: whether the second one's symbols are those of the binary. */
bool elf_file_describes(const struct elf_file *binary, const struct elf_file *debug);
