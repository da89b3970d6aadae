/* What the store is asked for, under which key, and what it answers. */
#pragma once

#include "object/object.h"
#include "store/cache/bundle.h"

struct store;

/* All strings are borrowed, and may be NULL. */
struct store_options {
    const char *symfs, *vmlinux, *kallsyms;
    const struct bundle *bundle; /* looked in first */
    const char *spare_bundle;    /* opened only when something is missing */
    struct store *shared; /* asked first for programs with a build-id, unless there is a bundle */
    bool is_offline;
    bool fills_cache; /* so its private copies of large files are made where the cache can take them
                       */
    /* Where the recording comes from. Without a build-id, this decides if a local file will do. */
    const char *hostname, *kernel_release;
    uint64_t recorded_until; /* nanoseconds of wall time; 0 if not known */
};

enum object_kind { OBJECT_PROGRAM, OBJECT_VDSO, OBJECT_KERNEL, OBJECT_KERNEL_MODULE };

struct object_request {
    enum object_kind kind;
    const char *path;
    struct build_id build_id;
    const char *content_id;           /* from store_content_id, for a file without a build-id */
    uint64_t inode, inode_generation; /* 0: not known */
};

/*
 * Kernels use the lower half of an inode's generation. In the upper, Sonde counts how often a file
 * was overwritten in place, or says that the mapped bytes were gone before they could be read.
 */
#define GENERATION_STEP (UINT64_C(1) << 32)
#define GENERATION_LOST (UINT64_C(0x7fffffff) << 32)

/* A file that naming an object has used. */
struct used_file {
    char *role;
    struct elf_file *file;
};

/* Lookups on the object may add to the lists, so read those once other threads are done. */
struct store_entry {
    char *key;             /* in caches and archives */
    struct object *object; /* NULL if nothing was found */
    VECTOR(struct used_file) used;
    string_vector places;   /* where it looked */
    string_vector refusals; /* files that were there, but wrong */
    bool is_unverified;     /* taken on the user's word */

    struct store *store;
    struct object_request request;
};

/* Identifies a file without a build-id by its bytes. To be freed. */
char *store_content_id(const struct elf_file *file);
/* Its key in caches and archives. To be freed. */
char *store_key_of(const struct object_request *request);
/* Tells apart the files that share a key. To be freed. */
char *store_identity_of(const struct object_request *request);
