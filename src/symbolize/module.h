/*
 * Whatever holds code in a recording: a file, the kernel, a kernel module, a process's JIT code.
 * Code is addressed by module and offset, which is the same in every process and every boot.
 */
#pragma once

#include "base/intern.h"
#include "object/name_table.h"
#include "perfdata/header.h"
#include "perfdata/records/record.h"
#include "store/identity.h"

enum module_kind {
    MODULE_UNKNOWN, /* addresses that nothing was mapped at; the offset is always 0 */
    MODULE_SPECIAL, /* such as [vsyscall]: nothing can name it */
    MODULE_FILE,    /* offsets in the file */
    MODULE_VDSO,
    MODULE_JIT,    /* addresses, or see jit_code.h */
    MODULE_KERNEL, /* offsets from the reference symbol, or addresses while that is hidden */
    MODULE_KERNEL_MODULE,
    MODULE_KERNEL_SYMBOL, /* one BPF program or trampoline, named by its record */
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

    int32_t jit_pid;
    uint32_t jit_instance;       /* which of the programs with that pid, from 1 */
    uint64_t jit_born;           /* the recording's time of the fork or exec; 0 if before it */
    uint64_t jit_start, jit_end; /* around all of its mappings so far */
    const char *jit_dump_path;
    struct module *jit_parent; /* whose code it got by a fork; NULL if none */

    /* Set on first use, by naming.c and the files that it calls. */
    pthread_mutex_t mutex;
    bool is_bound;
    struct store_entry *entry;
    bool has_placement, is_placed;
    uint64_t shift; /* from its offsets to those of the file that was found */
    bool has_image_base;
    uint64_t image_base;     /* a vmlinux's address for offset 0 */
    struct name_table names; /* carried by the recording, or from a JIT */
    bool names_are_carried;
    const struct symbol_table *kernel_symbols;
    uint64_t kernel_symbols_base; /* their address for offset 0 */
    struct namesakes *namesakes;  /* where the names are not an object's; NULL until needed */
    struct symbol_table carried_symbols; /* the functions of `names`, for `namesakes` */
    const char *names_origin;
    const char *warning;     /* why its names, if any, may be wrong or missing */
    const char *warning_fix; /* NULL if `warning` says it, or nothing would */
    struct arena text;
    struct intern_table made_names; /* so that asking again costs no memory */
    struct map stand_in_ids;        /* in `made_names`, by function address */
    const char *short_name;
};

/* What only a pass over the whole recording can tell. */
struct prescan {
    struct map jit_instances;  /* as in `modules` */
    u64_vector kernel_roots;   /* of some call chains, the outermost kernel address */
    u64_vector kernel_callees; /* for each root, the address that it called; 0 if unknown */
    u64_vector kernel_addresses;
};

/* What the header's list of build-ids says about a path. */
struct path_facts {
    struct build_id build_id;
    struct inode_id inode;
    enum listed_id verdict;
    bool is_judged;
    bool is_shared; /* several files had the path, so the list cannot tell them apart */
};

/* The modules of one recording. Adding to it is for one thread only. */
struct modules {
    struct store *store;
    const struct header *header;
    const json_t *archived; /* an archive's manifest; NULL without one */
    const json_t *code_ids; /* by module_origin, where mappings have none; NULL if none are known */
    uint64_t recorded_until;   /* as in store_options */
    uint64_t recorded_from;    /* when the recording's file was created; 0 if not known */
    uint64_t first_time, time; /* of the first and the current record that changed the machine */
    VECTOR(struct module *) all;
    struct module *unknown, *kernel;
    const char *kernel_reference; /* the symbol at the kernel module's `start` */
    struct map jit_instances;     /* how many by pid, and by jit_exit_key the last that has ended */

    /* Optional. Makes the prescan when first called; NULL if the input cannot be read twice. */
    const struct prescan *(*prescan)(void *context);
    void *prescan_context;

    struct intern_table identities, paths;
    VECTOR(struct path_facts) path_facts;
    size_t listed_objects;
    struct arena text;
};

/* Borrows both. */
struct modules *modules_new(struct store *store, const struct header *header);
void modules_free(struct modules *modules);
/* Only for a module that belongs to no list. */
void module_free(struct module *module);

/* The module that a mapping is part of. NULL for anonymous memory, which belongs to a process. */
struct module *modules_for_mapping(struct modules *modules, const struct mapping_record *mapping);
struct module *modules_for_kernel_symbol(struct modules *modules,
                                         const struct ksymbol_record *symbol);
struct module *modules_add_jit(struct modules *modules, int32_t pid, uint64_t born);
/* A value that the archive or else the recording carries; NULL if neither does. */
const json_t *modules_carried(const struct modules *modules, const char *key);

/* What perf's recordings say of a module's file, as a key for `code_ids`. To be freed. */
char *module_origin(const struct build_id *id, const char *path);

static inline bool module_in_kernel(const struct module *module)
{
    return module->kind >= MODULE_KERNEL;
}

static inline uint64_t jit_exit_key(int32_t pid)
{
    return pair_key(1, (uint32_t)pid);
}

bool mapping_is_anonymous(const struct mapping_record *mapping);
bool is_jit_dump(const char *path);
/* Without the " (deleted)" that the kernel may add. To be freed. */
char *path_as_created(const char *path);
