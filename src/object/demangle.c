#include "object/demangle.h"

#include "base/cleanup.h"
#include "base/text.h"

/* Keeps out the rest of libiberty, whose allocators have the names of ours. */
#define LIBIBERTY_H
#include <libiberty/ansidecl.h>
#include <libiberty/demangle.h>

static char *demangle_with_suffix(char *symbol)
{
    char *uniquifier = strstr(symbol, ".llvm.");
    if (uniquifier)
        *uniquifier = '\0';
    char *rust = rust_demangle(symbol, 0);
    if (rust)
        return rust;
    /* Without parameters the demangler drops ".cold" and its like, which name different code. */
    OWNED(free) char *name = cplus_demangle_v3(symbol, DMGL_ANSI);
    return name ? xformat("%s%s", name, strchrnul(symbol, '.')) : NULL;
}

const char *demangle(struct arena *arena, const char *symbol)
{
    const char *at = strchrnul(symbol, '@');
    bool is_mangled = text_starts(symbol, "_Z") || text_starts(symbol, "_R");
    /* Go's package paths may hold an @ too. */
    bool has_version = *at && !text_equal(at, "@plt") && !strchr(symbol, '/');
    if (!is_mangled && !has_version)
        return arena_string(arena, symbol);
    OWNED(free) char *bare = xstrndup(symbol, (size_t)(at - symbol));
    OWNED(free) char *name = is_mangled ? demangle_with_suffix(bare) : NULL;
    return arena_format(arena, "%s%s", name ?: bare, has_version ? "" : at);
}
