/* The kernel's dynamic-debug sites: reading the control file, and switching them. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

struct debug_site {
    char *module, *file, *function;
    char *format;     /* unescaped */
    char *class_name; /* NULL for most */
    uint32_t line;
    char flags[16]; /* as the kernel lists them: "_" for none, with 'p' if it prints */
    bool is_chosen;
};

/* In the order of module, file and line. */
typedef VECTOR(struct debug_site) debug_sites;

static inline bool debug_site_is_on(const struct debug_site *site)
{
    return strchr(site->flags, 'p');
}

/* The running kernel's control file. */
struct error *dyndbg_control_path(const char **path);
struct error *debug_sites_read(const char *path, debug_sites *sites);
void debug_sites_cleanup(debug_sites *sites);

enum debug_change { DEBUG_ON, DEBUG_OFF };

/* Whether the site is chosen, and not yet as wanted. */
bool debug_site_needs(const struct debug_site *site, enum debug_change change);
/* The line for the control file that changes this site, and as few others as the kernel allows. */
NEVER_NULL char *debug_site_command(const debug_sites *sites, const struct debug_site *site,
                                    enum debug_change change);
/* Both read the file again and fail unless it shows the change. Unloaded modules are no failure. */
struct error *debug_sites_change(const char *path, const debug_sites *sites,
                                 enum debug_change change);
struct error *debug_sites_restore(const char *path, const debug_sites *sites,
                                  enum debug_change change);
