/*
 * dwarf_frames FILE answers one query for each line of its input, with one line:
 *   a hex address   its frames, innermost first, separated by tabs, each as
 *                   FUNCTION|FILE|LINE|DISCRIMINATOR|FUNCTION_LINE
 *   line ADDRESS    FILE|LINE|DISCRIMINATOR
 *   defines NAME    yes or no
 *   md5 PATH        the checksum, if there is one
 * With `frames` or `lines` after FILE, it first reads ahead what those need at all addresses.
 * The first problem goes to stderr. Companion files are taken from the paths that FILE gives.
 */
#include "base/text.h"
#include "object/symbols/debug_info.h"

#include <stdio.h>

typedef VECTOR(struct elf_file *) open_files;

/* Hands over stale files too: the reader must not depend on its finder to refuse them. */
static struct elf_file *open_companion(void *context, const struct companion_request *request)
{
    struct elf_file *file;
    if (!succeeded(elf_file_open(request->path, &file)))
        return NULL;
    vector_push((open_files *)context, file);
    return file;
}

static void print_frames(struct debug_info *info, uint64_t address)
{
    OWNED(vector) source_frames frames = {0};
    debug_info_frames(info, address, &frames);
    vector_each(frame, &frames)
        printf("%s%s|%s|%u|%u|%u", frame == frames.items ? "" : "\t", frame->function ?: "",
               frame->file ?: "", frame->line, frame->discriminator, frame->function_line);
}

static void answer(struct debug_info *info, const char *query)
{
    if (text_starts(query, "defines ")) {
        fputs(debug_info_defines(info, query + strlen("defines ")) ? "yes" : "no", stdout);
    } else if (text_starts(query, "md5 ")) {
        const uint8_t *md5 = debug_info_file_md5(info, query + strlen("md5 "));
        for (int i = 0; md5 && i < 16; i++)
            printf("%02x", md5[i]);
    } else if (text_starts(query, "line ")) {
        struct source_frame frame;
        if (debug_info_line(info, strtoull(query + strlen("line "), NULL, 16), &frame))
            printf("%s|%u|%u", frame.file ?: "", frame.line, frame.discriminator);
    } else {
        print_frames(info, strtoull(query, NULL, 16));
    }
    putchar('\n');
}

int main(int argc, char **argv)
{
    if (argc != 2 && argc != 3) {
        fputs("usage: dwarf_frames FILE [frames|lines] < QUERIES\n", stderr);
        return 2;
    }
    OWNED(elf_file_close) struct elf_file *file = NULL;
    OWNED(error_free) struct error *error = elf_file_open(argv[1], &file);
    OWNED(vector) open_files companions = {0};
    struct debug_info *info =
        error ? NULL : debug_info_new(file, (struct companion_finder){open_companion, &companions});
    if (!info) {
        fprintf(stderr, "%s\n", error ? error->message : "no line table");
        return 1;
    }
    OWNED(strings) string_vector queries = {0};
    OWNED(vector) u64_vector addresses = {0};
    for (char query[PATH_MAX]; fgets(query, sizeof(query), stdin);) {
        vector_push(&queries, xstrndup(query, strcspn(query, "\n")));
        vector_push(&addresses, strtoull(strchr(query, ' ') ?: query, NULL, 16));
    }
    if (argc == 3)
        debug_info_read_ahead(info, &addresses, text_equal(argv[2], "frames"));
    vector_each(query, &queries)
        answer(info, *query);
    if (debug_info_problem(info))
        fprintf(stderr, "%s\n", debug_info_problem(info));
    debug_info_free(info);
    vector_each(companion, &companions)
        elf_file_close(*companion);
    return 0;
}
