/* Debug sections as named parts. The one file also serves as its own .dwo, .dwp and dwz file. */
#include "fuzz.h"

#include "object/symbols/debug_info.h"

static struct elf_file *find_itself(void *context, const struct companion_request *request)
{
    struct elf_file *file = context;
    file->build_id = request->build_id;
    return file;
}

static void check_frame(struct debug_info *info, const struct source_frame *frame, size_t size)
{
    FUZZ_CHECK(!frame->function || strlen(frame->function) < size);
    if (frame->file)
        debug_info_file_md5(info, frame->file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    OWNED(elf_file_close) struct elf_file *file = elf_file_of_parts((struct bytes){data, size});
    struct debug_info *info = debug_info_new(file, (struct companion_finder){find_itself, file});
    if (!info)
        return 0;
    for (uint64_t address = CODE_START; address < CODE_START + CODE_SIZE; address += 37) {
        OWNED(vector) source_frames frames = {0};
        struct source_frame innermost;
        if (debug_info_line(info, address, &innermost))
            check_frame(info, &innermost, size);
        debug_info_frames(info, address, &frames);
        vector_each(frame, &frames)
            check_frame(info, frame, size);
    }
    debug_info_defines(info, "absent");
    debug_info_free(info);
    return 0;
}
