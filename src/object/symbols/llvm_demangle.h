/* LLVM's demangler for C++, which knows all that clang writes. For C and C++. */
#pragma once

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* To be freed. No return type. NULL if the symbol is not C++, or would take long to print. */
char *llvm_demangle(const char *symbol, bool with_parameters);

#ifdef __cplusplus
}
#endif
