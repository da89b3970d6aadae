/* Matches kallsyms tables and vmlinux files to the kernel and the boot that were recorded. */
#pragma once

#include "symbolize/modules.h"

/* The paths of mappings that stand for a module which cannot be told. */
#define CHANGING_MODULE "[module_being_replaced]"
#define UNPLACED_MODULES "[kernel.modules]"

/* For the kernel or a kernel module, whose mutex the caller holds. Leaves it alone if none fits. */
void kernel_code_find_symbols(struct module *module);
/* For the recorder, which has the running kernel's own table. NULL: the module gets no names. */
void kernel_code_use_symbols(struct module *module, const struct symbol_table *functions);
/* The address that a vmlinux gives to the kernel's offset 0. False if it is another kernel's. */
bool kernel_code_image_base(const struct module *kernel, struct object *image, uint64_t *base);

struct recovered_mapping {
    const char *path;
    uint64_t start, length;
};

typedef VECTOR(struct recovered_mapping) recovered_mappings;

/*
 * For a recording made while kernel addresses were hidden: works out from its samples where the
 * kernel was, and its modules if a table is of the same boot. Adds nothing if it cannot.
 */
void kernel_code_recover(struct modules *modules, recovered_mappings *mappings);
