/* Source text for positions whose paths are those of another machine. Not thread-safe. */
#pragma once

#include "base/arena.h"
#include "object/object.h"
#include "store/kernel_files.h"

enum { EXCERPT_REACH = 3 };

/* The strings are printable, and live as long as the tree. */
struct source_excerpt {
    const char *lines[2 * EXCERPT_REACH + 1]; /* with tabs expanded */
    uint32_t first_line, count;               /* `count` is 0 if the text is not at hand */
    const char *warning;                      /* why it may not be the text that was compiled */
    const char *withheld; /* the path of a file that is there, but may not be shown */
};

struct source_tree;

/* Files are sought in the folders that the user named; elsewhere they must prove to be the source.
 */
struct source_tree *source_tree_new(const struct kernel_paths *places);
void source_tree_free(struct source_tree *tree);
DEFINE_CLEANUP(struct source_tree, source_tree_free)

/* The frame's own line and those around it. */
struct source_excerpt source_tree_excerpt(struct source_tree *tree,
                                          const struct source_frame *frame);
/* The frame's line from any file, to look for a name in. It must not be printed. NULL if in doubt.
 */
const char *source_tree_unshown_line(struct source_tree *tree, const struct source_frame *frame);

/* A line of a zero-terminated text as it is shown: printable, with tabs expanded. */
const char *source_line_shown(struct arena *arena, const uint8_t *start);
void source_line_starts(const byte_vector *text, u32_vector *starts);
/* Where a text first has the name as a whole identifier, or NULL. */
const char *source_find_name(const char *text, const char *name);
