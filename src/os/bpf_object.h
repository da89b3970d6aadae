/* The programs of NAME.bpf.c, which the build compiles with clang and puts into Sonde. */
#pragma once

#include "base/cleanup.h"

#include <bpf/libbpf.h>

DEFINE_CLEANUP(struct bpf_object, bpf_object__close)

/* Opens it without loading it. NULL, with errno set, on failure. libbpf prints nothing. */
#define BPF_OBJECT_OPEN(name)                                                                    \
    ({                                                                                           \
        extern const char name##_bpf[];                                                          \
        extern const size_t name##_bpf_size;                                                     \
        libbpf_set_print(NULL);                                                                  \
        bpf_object__open_mem(name##_bpf, name##_bpf_size,                                        \
                             &(struct bpf_object_open_opts){sizeof(struct bpf_object_open_opts), \
                                                            .object_name = #name});              \
    })
