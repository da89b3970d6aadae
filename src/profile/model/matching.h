/*
 * Finds a function in other builds, where addresses differ. A plain name is enough until some build
 * has two functions of that name: then all builds' functions of the name go by what tells them
 * apart.
 */
#pragma once

#include "symbolize/naming.h"

struct ranked_function {
    const char *name;            /* in the build that was added last */
    const struct module *module; /* of the first */
    bool is_matched;
};

/* Zero-initialised is empty. */
struct matcher {
    struct intern_table needs_signature, needs_origin, ranked;
    VECTOR(struct ranked_function) ranked_functions;
};

/* Call for the functions of all builds, before any is named. The places must outlive the matcher.
 */
void matcher_add(struct matcher *matcher, const char *object, const struct symbol *symbol);

enum clones { CLONES_APART, CLONES_AS_ORIGINAL };

/* Within an object, equal for the same function of any build and for no other. To be freed. */
char *matcher_name(const struct matcher *matcher, const char *object, const struct symbol *symbol,
                   enum clones clones);
void matcher_cleanup(struct matcher *matcher);
