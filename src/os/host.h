/* Facts about the machine that Sonde runs on. */
#pragma once

#include "base/build_id.h"
#include "base/vector.h"

#include <sys/utsname.h>

struct utsname host_names(void);
/* For behaviour that cannot be tried out. A vendor's older kernel may have it too. */
bool host_kernel_is_before(unsigned major, unsigned minor);
struct build_id host_kernel_build_id(void);
struct build_id host_module_build_id(const char *module);
/* To be freed; NULL if not known. */
char *host_boot_id(void);
/* This process's vDSO; empty if it has none. */
struct bytes host_vdso(void);

struct host_module {
    char name[64];
    uint64_t start, size; /* `start` is 0 while kernel addresses are hidden */
};

typedef VECTOR(struct host_module) host_modules;
void host_list_modules(host_modules *modules);

/* Quick: it reads only the start of /proc/kallsyms. */
bool host_shows_kernel_addresses(void);
/* Why this user cannot read kernel addresses, and the command that fixes it. To be freed. */
char *host_why_addresses_are_hidden(void);
