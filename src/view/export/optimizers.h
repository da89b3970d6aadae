/* A profile's flow as the optimisers read it. Each takes one binary, and its own kind of address.
 */
#pragma once

#include "profile/model/profile.h"

#include <stdio.h>

/* The program or library with this path or name or, for NULL, the one with most branches. */
struct error *optimizer_choose_binary(const struct profile *profile, const char *wanted,
                                      struct module **binary);

/* For `perf2bolt --pa`: ELF addresses. */
struct error *export_bolt(FILE *out, const struct profile *profile, struct module *binary);
/* For `create_llvm_prof --profiler=text` and create_gcov: file offsets. */
struct error *export_autofdo(FILE *out, const struct profile *profile, struct module *binary);
/* For `clang -fprofile-sample-use`: source lines. */
struct error *export_llvm_sample(FILE *out, const struct profile *profile, struct module *binary);
