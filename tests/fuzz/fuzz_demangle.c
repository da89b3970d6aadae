/* A symbol, through each demangler. */
#include "fuzz.h"

#include "object/symbols/demangle.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    OWNED(arena) struct arena text = {0};
    const char *symbol = arena_copy(&text, data, size);
    const char *name = demangle(&text, symbol);
    FUZZ_CHECK(strlen(name) <= (256 << 10) + size);
    free(demangle_signature(symbol));
    return 0;
}
