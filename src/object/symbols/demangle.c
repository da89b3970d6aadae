#include "object/symbols/demangle.h"

#include "base/cleanup.h"
#include "base/pack.h"
#include "base/text.h"
#include "object/symbols/llvm_demangle.h"

#include <setjmp.h>

/* Keeps out the rest of libiberty, whose allocators have the names of ours. */
#define LIBIBERTY_H
#include <ansidecl.h>
#include <demangle.h>

/* A name may refer to its own parts, so that a short one can double in length again and again. */
enum { MAX_NAME_LENGTH = 256 << 10 };

struct output {
    byte_vector text;
    jmp_buf too_long;
};

static void append(const char *part, size_t size, void *context)
{
    struct output *output = context;
    if (output->text.count + size > MAX_NAME_LENGTH)
        longjmp(output->too_long, 1);
    pack_bytes(&output->text, part, size);
}

typedef int demangler(const char *symbol, int options, demangle_callbackref append, void *context);

/* To be freed. NULL if the symbol is not of that language, or is too long. */
static char *run_demangler(demangler *run, const char *symbol, int options)
{
    OWNED(free) struct output *output = xcalloc(1, sizeof(*output));
    if (setjmp(output->too_long) == 0 && run(symbol, options, append, output)) {
        vector_push(&output->text, '\0');
        return (char *)output->text.items;
    }
    vector_free(&output->text);
    return NULL;
}

/*
 * libiberty comes first, since it spells names as gdb and perf do. It refuses much of what clang
 * has written since version 18, and any symbol of over 1,024 letters.
 */
static char *demangle_cplusplus(const char *symbol, bool with_parameters)
{
    char *name = run_demangler(cplus_demangle_v3_callback, symbol,
                               DMGL_ANSI | (with_parameters ? DMGL_PARAMS | DMGL_RET_DROP : 0));
#if WITH_LLVM
    name = name ?: llvm_demangle(symbol, with_parameters);
    if (name && strlen(name) > MAX_NAME_LENGTH)
        replace_string(&name, NULL);
#endif
    return name;
}

static char *put_utf8(char *out, unsigned long code)
{
    int extra = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (char)(extra ? 0xff80U >> extra | code >> 6 * extra : code);
    while (extra--)
        *out++ = (char)(0x80 | (code >> 6 * extra & 0x3f));
    return out;
}

/* The length of the legacy Rust escape at `text`, or 0. */
static size_t read_escape(const char *text, unsigned long *code)
{
    static const char *const escapes[] = {"@$SP$", "*$BP$", "&$RF$", "<$LT$",
                                          ">$GT$", "($LP$", ")$RP$", ",$C$"};
    for (size_t i = 0; i < ARRAY_SIZE(escapes); i++) {
        *code = (unsigned char)escapes[i][0];
        if (text_starts(text, escapes[i] + 1))
            return strlen(escapes[i] + 1);
    }
    if (!text_starts(text, "$u"))
        return 0;
    char *end;
    *code = strtoul(text + 2, &end, 16);
    return *end == '$' && *code >= ' ' && *code <= 0x10ffff ? (size_t)(end + 1 - text) : 0;
}

/* At an escape beyond ASCII, libiberty leaves the rest of that part of the path as it is. */
static char *finish_rust_escapes(char *name)
{
    char *out = strstr(name, "$u");
    if (!out)
        return name;
    for (const char *in = out; *in;) {
        unsigned long code;
        size_t length = read_escape(in, &code);
        if (length) {
            out = put_utf8(out, code);
            in += length;
        } else if (text_starts(in, "..")) {
            *out++ = ':';
            *out++ = ':';
            in += 2;
        } else {
            *out++ = *in++;
        }
    }
    *out = '\0';
    return name;
}

bool is_mangled(const char *symbol)
{
    return text_starts(symbol, "_Z") || text_starts(symbol, "_R");
}

/* libiberty would take every C++ name apart before it finds that Rust's hash is missing. */
static char *demangle_rust(const char *symbol)
{
    return text_starts(symbol, "_R") || strstr(symbol, "17h")
               ? run_demangler(rust_demangle_callback, symbol, 0)
               : NULL;
}

char *demangle_signature(const char *symbol)
{
    OWNED(free) char *rust = demangle_rust(symbol);
    return rust ? NULL : demangle_cplusplus(symbol, true);
}

static char *demangle_with_suffix(char *symbol)
{
    char *uniquifier = strstr(symbol, ".llvm.");
    if (uniquifier)
        *uniquifier = '\0';
    char *rust = demangle_rust(symbol);
    if (rust)
        return finish_rust_escapes(rust);
    /* Without parameters the demangler drops ".cold" and its like, which name different code. */
    OWNED(free) char *name = demangle_cplusplus(symbol, false);
    return name ? xformat("%s%s", name, strchrnul(symbol, '.')) : NULL;
}

const char *demangle(struct arena *arena, const char *symbol)
{
    const char *at = strchrnul(symbol, '@');
    /* Go's package paths may hold an @ too. */
    bool has_version = *at && !text_equal(at, "@plt") && !strchr(symbol, '/');
    if (!is_mangled(symbol) && !has_version)
        return arena_string(arena, symbol);
    OWNED(free) char *bare = xstrndup(symbol, (size_t)(at - symbol));
    OWNED(free) char *name = is_mangled(symbol) ? demangle_with_suffix(bare) : NULL;
    return arena_format(arena, "%s%s", name ?: bare, has_version ? "" : at);
}
