#include "fuzz.h"

#include "os/file.h"

#include <locale.h>
#include <sys/mman.h>

__attribute__((constructor)) static void use_sondes_locale(void)
{
    setlocale(LC_CTYPE, "C.UTF-8");
}

void fuzz_fail(const char *condition, const char *file, int line)
{
    dprintf(STDERR_FILENO, "%s:%d: failed: %s\n", file, line, condition);
    abort();
}

const char *fuzz_file(struct bytes content)
{
    static int fd = -1;
    static char path[32];
    close_cleanup(&fd);
    fd = memfd_create("input", MFD_CLOEXEC);
    FUZZ_CHECK(write_all(fd, content.data, content.size));
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    return path;
}

/* Not instrumented: the fuzzer would take each new length of output for progress. */
#ifdef __clang__
__attribute__((no_sanitize("coverage")))
#endif
static ssize_t
check_text(void *last_bytes, const char *text, size_t size)
{
    uint32_t *last = last_bytes;
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = (uint8_t)text[i];
        *last = (*last << 8 | byte) & 0xffffff;
        bool is_c0 = (byte < ' ' && byte != '\n' && byte != '\t') || byte == 0x7f;
        bool is_c1 = (*last & 0xffe0) == 0xc280;
        bool is_bidi = *last - 0xe280aa < 5 || *last - 0xe281a6 < 4;
        FUZZ_CHECK(!is_c0 && !is_c1 && !is_bidi);
    }
    return (ssize_t)size;
}

FILE *fuzz_terminal(void)
{
    static FILE *stream;
    static uint32_t last_bytes;
    if (!stream)
        stream =
            checked(fopencookie(&last_bytes, "w", (cookie_io_functions_t){.write = check_text}));
    return stream;
}
