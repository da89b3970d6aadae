#include "store/entry.h"

#include "base/intern.h"
#include "base/text.h"
#include "os/content.h"

#include <inttypes.h>

char *store_content_id(const struct elf_file *file)
{
    uint64_t hash = file->image.size;
    for (size_t done = 0; done < file->image.size;) {
        struct bytes step = content_step(file->image, done, elf_file_is_mapped(file));
        done += step.size;
        hash = (done < file->image.size ? hash_more_words : hash_last_bytes)(hash, step.data,
                                                                             step.size);
    }
    return xformat("content-%016" PRIx64 "%08" PRIx32, hash,
                   content_crc32(file->image, elf_file_is_mapped(file)));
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
