/* The modules of a recording: which one a mapping is part of, and what tells them apart. */
#pragma once

#include "object/name_table.h"
#include "perfdata/header.h"
#include "symbolize/module.h"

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
    struct store_entry no_file; /* of merged modules */
};

/* Borrows both. */
struct modules *modules_new(struct store *store, const struct header *header);
void modules_free(struct modules *modules);

/* The module that a mapping is part of. NULL for anonymous memory, which belongs to a process. */
struct module *modules_for_mapping(struct modules *modules, const struct mapping_record *mapping);
struct module *modules_for_kernel_symbol(struct modules *modules,
                                         const struct ksymbol_record *symbol);
struct module *modules_add_jit(struct modules *modules, int32_t pid, uint64_t born);
/*
 * The module that stands for all of that name in several recordings. It is named by nothing but
 * its table, which the caller fills and sorts.
 */
struct module *modules_for_merged(struct modules *modules, const struct module *original);
struct name_table *merged_module_table(struct module *module);

/* What perf's recordings say of a module's file, as a key for `code_ids`. To be freed. */
char *module_origin(const struct build_id *id, const char *path);

static inline uint64_t jit_exit_key(int32_t pid)
{
    return pair_key(1, (uint32_t)pid);
}

/* Whether no later program has had the pid of a JIT module, so that its files are still there. */
bool jit_is_latest(const struct module *module);

bool mapping_is_anonymous(const struct mapping_record *mapping);
bool is_jit_dump(const char *path);
/* Without the " (deleted)" that the kernel may add. To be freed. */
char *path_as_created(const char *path);
