/* Turns a module's offsets into the addresses of the file that was found for it. */
#pragma once

#include "symbolize/modules.h"

/*
 * The file has the mapped one's code, but perhaps at other offsets: a debug file has none, and
 * patchelf or strip may have moved it. False if the module's first mapping does not show where.
 */
bool module_place(struct module *module, const struct object *object, uint64_t offset,
                  uint64_t *address);
/* A code id for the mapped file, from the one that was found. Not while other threads name things.
 */
uint64_t module_found_code_id(struct module *module, const struct object *object);
