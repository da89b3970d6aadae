/* Choosing dynamic-debug sites by module, function, file or message, and why none may match. */
#pragma once

#include "klog/dyndbg/dyndbg.h"

enum site_field { SITE_MODULE, SITE_FUNCTION, SITE_FILE, SITE_MESSAGE, SITE_ANY_FIELD };

struct site_term {
    enum site_field field; /* SITE_ANY_FIELD becomes the first of the others that has a match */
    const char *text;
};

typedef VECTOR(struct site_term) site_terms;

/*
 * Sets `is_chosen`. Terms of one field are alternatives, and a site must match in every field that
 * has one. Each term must match some site; the error says what else the user can do.
 */
struct error *debug_sites_choose(debug_sites *sites, site_terms *terms);
