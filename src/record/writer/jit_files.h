/* Keeps hold of the files of JIT compilers, whose containers may be gone when recording ends. */
#pragma once

#include "symbolize/modules.h"

struct jit_process {
    int temporary_folder; /* -1 if it is our own /tmp */
    int dump;             /* -1 if none */
    int32_t own_pid;      /* in its PID namespace */
    bool is_current;
    uint64_t born; /* in wall time; 0 if it had ended when it was noted */
};

/* Zero-initialised is empty. For one thread at a time. */
struct jit_files {
    struct map numbers; /* by pid */
    VECTOR(struct jit_process) processes;
};

/* Call while the process lives, for each mapping of anonymous code or of a jitdump file. */
void jit_files_note(struct jit_files *files, const struct mapping_record *mapping);
/* Call when a pid gets a new process. */
void jit_files_forget(struct jit_files *files, int32_t pid);
/* When the last process with this pid started, in wall time; 0 if that is not known. */
uint64_t jit_files_birth(const struct jit_files *files, int32_t pid);
/* Fills the names of the last JIT module with its pid. `born` is in wall time, or 0. */
void jit_files_load(const struct jit_files *files, struct module *module, uint64_t born);
void jit_files_cleanup(struct jit_files *files);
