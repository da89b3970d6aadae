/* Whether a file is the build that wrote a log. */
#pragma once

#include "klog/report.h"
#include "object/elf/kernel_symbols.h"
#include "object/object.h"

/* A file that has been opened. */
struct kernel_build {
    const char *path;
    struct object *object;          /* NULL if it cannot be used */
    struct kernel_symbols *symbols; /* likewise */
    char *problem;                  /* why not */
};

typedef VECTOR(const struct klog_frame *) frame_list;

/* What a report says of one object. */
struct build_evidence {
    const struct klog_report *report;
    const char *module; /* NULL for the kernel */
    frame_list frames;
};

/* The build-id that the log gives for the object; its size is 0 if there is none. */
struct build_id build_evidence_id(const struct build_evidence *evidence);
/* What shows the file to be another build; NULL if nothing does. */
const char *kernel_build_difference(const struct kernel_build *build,
                                    const struct build_evidence *evidence, struct arena *arena);

/* The symbols that a frame's name and size allow: the first if `previous` is NULL, or the next. */
const struct kernel_symbol *kernel_build_symbol(const struct kernel_build *build,
                                                const struct klog_frame *frame,
                                                const struct kernel_symbol *previous);
/* Why it has no such symbol. */
const char *kernel_build_misfit(const struct kernel_build *build, const struct klog_frame *frame,
                                struct arena *arena);
