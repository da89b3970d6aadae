/* Which entry of the global offset table a call went through. */
#pragma once

#include <stdint.h>

/* Reads only the given segment of code. 0 for any other call, and on all but x86-64. */
uintptr_t import_slot(uintptr_t return_address, uintptr_t code_start, uintptr_t code_length);
