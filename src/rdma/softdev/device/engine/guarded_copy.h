/*
 * Copies to and from memory that the program may unmap or protect at any moment. The kernel does
 * the copying, through a page of a memory file, and reports a fault as an error. So the device
 * needs no signal handler, which would collide with the program's own.
 */
#pragma once

#include "base/error.h"

#include <stdint.h>

struct error *guarded_copy_open(void);
void guarded_copy_close(void);

/* As in struct transport_host. They need the device's lock. */
bool guarded_load(void *unused, void *to, uintptr_t from, size_t size);
bool guarded_store(void *unused, uintptr_t to, const void *from, size_t size);
