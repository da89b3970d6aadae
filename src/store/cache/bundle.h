/*
 * A tar file, ours or from `perf archive`, opened for reading. Members are unpacked into one
 * file that has no name, so theirs are never used as paths. Read-only once open.
 */
#pragma once

#include "base/cursor.h"
#include "base/error.h"

#define BUNDLE_MANIFEST "manifest.json"

struct bundle;

/* Whether the file starts like a compressed or plain tar file. */
bool bundle_is_likely(const char *path);
struct error *bundle_open(const char *path, struct bundle **bundle);
void bundle_close(struct bundle *bundle);
DEFINE_CLEANUP(struct bundle, bundle_close)

const char *bundle_path(const struct bundle *bundle);
/* `data` is NULL if there is no such member. Valid as long as the bundle. */
struct bytes bundle_member(const struct bundle *bundle, const char *name);
/* The member for a key and role, as in the cache, wherever perf put it. */
struct bytes bundle_object(const struct bundle *bundle, const char *key, const char *role);
/* To be freed. */
char *bundle_object_name(const char *key, const char *role);
