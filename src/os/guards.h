/* Keeps the machine's limits and other processes' doings from ending this one without a word. */
#pragma once

#include <stdint.h>

/*
 * Call once, first. A file-size limit then fails a write, a mapped file that shrinks ends the
 * process with a message, and threads fit under `ulimit -v`. Programs that we run see none of it.
 */
void guards_install(void);
/* RAM, or `ulimit -v` if that is less. */
uint64_t memory_available(void);
