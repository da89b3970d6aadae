/* Answers `sonde where`: frames, symbols with offsets, and addresses. Not thread-safe. */
#pragma once

#include "klog/resolve/resolve.h"

enum place_timing { PLACE_BY_ITS_FORM, PLACE_EXACT, PLACE_RETURN_ADDRESS };

struct place {
    const char *question;
    struct klog_frame frame; /* what was asked, completed by what was found */
    struct resolved_frame resolved;
};

/* Places that are answered together, since each frame helps to check the build. */
struct place_batch {
    VECTOR(struct place) places;
    struct resolved_report report; /* its objects say which of the kernel's files were used */
    bool has_kernel_address;       /* one that KASLR may have moved */
};

struct place_finder;

/* With `only_file`, places are in that ELF file; otherwise in a kernel and its modules. */
struct error *place_finder_open(const struct kernel_places *places, enum place_timing timing,
                                struct place_finder **finder);
void place_finder_free(struct place_finder *finder);
DEFINE_CLEANUP(struct place_finder, place_finder_free)
struct source_tree *place_finder_sources(struct place_finder *finder);

/* False if the text holds no place. */
bool place_batch_add(struct place_batch *batch, const char *text);
void place_finder_answer(struct place_finder *finder, struct place_batch *batch);
/* Leaves it empty. */
void place_batch_cleanup(struct place_batch *batch);
