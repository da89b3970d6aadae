/* What fuzz targets share. */
#pragma once

#include "object/elf/elf_file.h"

#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define FUZZ_CHECK(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
__attribute__((noreturn)) void fuzz_fail(const char *condition, const char *file, int line);

/* The path of a file in memory with this content, valid until the next call. */
const char *fuzz_file(struct bytes content);
/* A stream that discards text, and fails on a control character other than a newline or tab. */
FILE *fuzz_terminal(void);

/*
 * An input may be a list of parts, each after PART_MARK, so that a mutation can change one part's
 * size without having to fix lengths and checksums. A named part starts with a name and a zero.
 */
#define PART_MARK "\n@@@"
bool has_parts(struct bytes input);
bool next_part(struct bytes *input, struct bytes *part);
bool next_named_part(struct bytes *input, const char **name, struct bytes *content);

enum { CODE_START = 0x1000, CODE_SIZE = 0x400 };
/* A file whose sections are the named parts. Each is its own allocation, for AddressSanitizer. */
struct elf_file *elf_file_of_parts(struct bytes input);
