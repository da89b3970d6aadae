/* Executable memory for an emulator's stubs, in which a fault is not fatal. A process has one. */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* The code follows the data. After a fault in the code, the thread goes on at its first byte. */
struct error *stub_memory_open(size_t data_size, size_t code_size, uint8_t **memory);
void stub_memory_close(void);
/* A thread must call this before it runs a stub. */
void stub_memory_allow_faults(void);
