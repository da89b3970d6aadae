/*
 * Names for a process's JIT code. A JIT reuses addresses, so named code gets an offset that says
 * which range of the module's table it is in. The caller holds the module's mutex.
 */
#pragma once

#include "symbolize/modules.h"

/* Looks for the files where the process left them. */
void jit_code_find(struct module *module);
/* Adds to the names that the recording carries those of a JVM's map that was written since. */
void jit_code_supplement(struct module *module);
/* Reads the dump or else the map. A map last written before `born`, in wall time, is stale. */
void jit_code_load(struct module *module, const char *map_path, const char *dump_path,
                   uint64_t born);

/* For the recorder, which reads the files itself. The first forgets the names that the module has.
 * The second is false if they have been looked for already. */
void jit_code_restart(struct module *module);
bool jit_code_claim(struct module *module);

/* The pid that a live process has in its own PID namespace, and so in the name of its map. */
int32_t innermost_pid(int32_t pid);
/* When the process that has the pid now started, in wall time; 0 if there is none. */
uint64_t birth_of_live(int32_t pid);
/* True if the file that was read names none of the code. Ask once all mappings are known. */
bool jit_code_seems_foreign(const struct module *module);

uint64_t jit_code_offset(const struct module *module, uint64_t address, uint64_t time);
bool jit_code_is_named(uint64_t offset);
/* Undoes jit_code_offset. NULL if the offset is an address without a name. */
const struct named_range *jit_code_range(const struct module *module, uint64_t offset,
                                         uint64_t *address);
