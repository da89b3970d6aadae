/*
 * A recording, through replay and a view. The last byte chooses the view, and whether the
 * recording comes through a pipe. An input in parts is the records of a recording in pipe mode.
 */
#include "commands.h"

#include "base/pack.h"
#include "os/file.h"
#include "perfdata/records/format.h"

#include <fcntl.h>

enum { THROUGH_PIPE = 0x80 };

static void join_records(struct bytes input, byte_vector *file)
{
    pack_bytes(file, PERF_MAGIC, strlen(PERF_MAGIC));
    pack_u64(file, PIPE_HEADER_SIZE);
    for (struct bytes record; next_part(&input, &record);) {
        struct perf_event_header header;
        if (record.size < sizeof(header))
            continue;
        memcpy(&header, record.data, sizeof(header));
        header.size = header.size ?: (uint16_t)record.size;
        pack_bytes(file, &header, sizeof(header));
        pack_bytes(file, record.data + sizeof(header), record.size - sizeof(header));
    }
}

static void view_through_pipe(uint8_t choice, struct bytes file)
{
    int ends[2];
    FUZZ_CHECK(pipe2(ends, O_NONBLOCK) == 0);
    write_all(ends[1], file.data, file.size); /* as much as the pipe holds */
    close(ends[1]);
    dup2(ends[0], STDIN_FILENO);
    close(ends[0]);
    fuzz_view(choice, "-");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    struct bytes file = {data, size - 1};
    uint8_t choice = data[size - 1];
    OWNED(vector) byte_vector joined = {0};
    if (has_parts(file)) {
        join_records(file, &joined);
        file = (struct bytes){joined.items, joined.count};
    }
    if (choice & THROUGH_PIPE)
        view_through_pipe(choice - THROUGH_PIPE, file);
    else
        fuzz_view(choice, fuzz_file(file));
    return 0;
}
