#include "store/entry.h"

#include "base/intern.h"
#include "base/text.h"

#include <inttypes.h>
#include <libdeflate.h>

char *store_content_id(struct bytes content)
{
    return xformat("content-%016" PRIx64 "%08" PRIx32, hash_bytes(content.data, content.size),
                   libdeflate_crc32(0, content.data, content.size));
}

char *store_key_of(const struct object_request *request)
{
    if (request->build_id.size)
        return xstrdup(build_id_text(&request->build_id).hex);
    /* A key becomes part of a path, and this one comes from the recording. */
    if (request->content_id && text_starts(request->content_id, "content-") &&
        !strpbrk(request->content_id, "/."))
        return xstrdup(request->content_id);
    return xformat("file-%016" PRIx64 "-%" PRIx64 "-%" PRIx64,
                   hash_bytes(request->path, strlen(request->path)), request->inode,
                   request->inode_generation);
}

char *store_identity_of(const struct object_request *request)
{
    OWNED(free) char *key = store_key_of(request);
    if (!request->build_id.size || request->kind != OBJECT_PROGRAM)
        return TAKE(key);
    return request->build_id.code_id ? xformat("%s-%" PRIx64, key, request->build_id.code_id)
                                     : xformat("%s %s", key, request->path);
}
