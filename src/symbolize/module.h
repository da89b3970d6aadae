/*
 * Whatever holds code in a recording: a file, the kernel, a kernel module, a process's JIT code.
 * Code is addressed by module and offset, which is the same in every process and every boot.
 */
#pragma once

#include "base/intern.h"
#include "store/identity.h"

/* Outside this folder, ask the functions below. What a kind does is in name_source.c. */
enum module_kind {
    MODULE_UNKNOWN, /* addresses that nothing was mapped at; the offset is always 0 */
    MODULE_SPECIAL, /* such as [vsyscall]: nothing can name it */
    MODULE_FILE,    /* offsets in the file */
    MODULE_VDSO,
    MODULE_JIT,    /* addresses, or see jit_code.h */
    MODULE_KERNEL, /* offsets from the reference symbol, or addresses while that is hidden */
    MODULE_KERNEL_MODULE,
    MODULE_KERNEL_SYMBOL, /* one BPF program or trampoline, named by its record */
    MODULE_KINDS,
};

/* The process whose JIT code a module is. */
struct jit_origin {
    int32_t pid;
    uint32_t instance;     /* which of the programs with that pid, from 1 */
    uint64_t born;         /* the recording's time of the fork or exec; 0 if before it */
    uint64_t start, end;   /* around all of its mappings so far */
    const char *dump_path; /* NULL without a jitdump */
    struct module *parent; /* whose code it got by a fork; NULL if none */
};

struct module {
    uint32_t id; /* counts from 0 */
    enum module_kind kind;
    const char *path;
    const char *name; /* perf's "dso" */
    const char *key;  /* of its names in a recording or an archive */
    struct object_request request;
    uint64_t start, length, file_offset; /* of its first mapping */
    struct modules *owner;
    struct jit_origin *jit;     /* NULL unless it is JIT code */
    struct module_names *names; /* see module_names.h */
};

/* Takes the identity from `identity`, whose strings it borrows. Nothing is known of its names. */
struct module *module_new(const struct module *identity);
/* Makes it as module_new left it. */
void module_forget_names(struct module *module);
void module_free(struct module *module);

/* These take NULL, which is of no kind. */
static inline bool module_is(const struct module *module, enum module_kind kind)
{
    return module && module->kind == kind;
}

/* A program or a library. */
static inline bool module_is_file(const struct module *module)
{
    return module_is(module, MODULE_FILE);
}

static inline bool module_is_vdso(const struct module *module)
{
    return module_is(module, MODULE_VDSO);
}

/* User code that is an ELF image, whose offsets are those of that image. */
static inline bool module_is_user_elf(const struct module *module)
{
    return module_is_file(module) || module_is_vdso(module);
}

static inline bool module_is_jit(const struct module *module)
{
    return module_is(module, MODULE_JIT);
}

static inline bool module_is_unknown(const struct module *module)
{
    return module_is(module, MODULE_UNKNOWN);
}

static inline bool module_is_special(const struct module *module)
{
    return module_is(module, MODULE_SPECIAL);
}

static inline bool module_in_kernel(const struct module *module)
{
    return module && module->kind >= MODULE_KERNEL;
}

/* The kernel's own image. */
static inline bool module_is_vmlinux(const struct module *module)
{
    return module_is(module, MODULE_KERNEL);
}

static inline bool module_is_kernel_symbol(const struct module *module)
{
    return module_is(module, MODULE_KERNEL_SYMBOL);
}
