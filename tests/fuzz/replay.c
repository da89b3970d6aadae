/* Stands in for libFuzzer: gives the target each file that is named. */
#include "fuzz.h"

#include "os/file.h"

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        OWNED(vector) byte_vector content = {0};
        FUZZ_CHECK(succeeded(file_read(argv[i], &content)));
        dprintf(STDERR_FILENO, "Running: %s\n", argv[i]);
        /* Of the exact size, so that AddressSanitizer sees a read past the end. */
        OWNED(free) uint8_t *input = xmemdup(content.items, content.count);
        LLVMFuzzerTestOneInput(input, content.count);
    }
    return 0;
}
