#include "profile/input/recording.h"

#include "base/notes.h"
#include "os/file.h"
#include "pipeline/prescan.h"

#include <fcntl.h>

char *archive_part_name(int part)
{
    return part < 0 ? xstrdup(ARCHIVE_RECORDING) : xformat(ARCHIVE_RECORDING ".%d", part);
}

static struct error *read_manifest(struct recording *recording)
{
    struct bytes text = bundle_member(recording->bundle, BUNDLE_MANIFEST);
    if (!text.data)
        return NULL;
    TRY(error_in(bundle_path(recording->bundle),
                 error_in("its manifest is damaged", json_parse(text, &recording->manifest))));
    if (json_integer_value(json_object_get(recording->manifest, "version")) != ARCHIVE_VERSION)
        return error_new(ERROR_UNSUPPORTED, "%s: this archive needs a newer Sonde",
                         bundle_path(recording->bundle));
    return NULL;
}

static struct error *open_archived_recording(struct recording *recording)
{
    OWNED(vector) VECTOR(struct bytes) files = {0};
    for (int part = -1;; part++) {
        OWNED(free) char *name = archive_part_name(part);
        struct bytes file = bundle_member(recording->bundle, name);
        if (!file.data)
            break;
        vector_push(&files, file);
    }
    if (!files.count)
        return error_new(ERROR_UNSUPPORTED,
                         "%s: an archive with no recording in it; give the recording to -i and "
                         "this to --archive",
                         recording->path);
    return reader_open_mapped(recording->path, files.items, files.count, &recording->reader);
}

/* `perf archive` writes its tarball beside the recording. */
static char *archive_beside(const char *path)
{
    static const char *const endings[] = {".tar.bz2", ".tar.xz", ".tar.zst", ".tar.gz"};
    for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
        OWNED(free) char *candidate = xformat("%s%s", path, endings[i]);
        if (access(candidate, F_OK) == 0)
            return TAKE(candidate);
    }
    return NULL;
}

/* Better names may make these unnecessary, but the user should still learn that they are bad. */
static void check_kernel_files(struct recording *recording, const struct input_options *options)
{
    OWNED(kallsyms_free) struct kallsyms *table = NULL;
    OWNED(elf_file_close) struct elf_file *image = NULL;
    OWNED(error_free)
    struct error *bad_table = options->kallsyms ? kallsyms_load(options->kallsyms, &table) : NULL;
    OWNED(error_free)
    struct error *bad_image = options->vmlinux ? elf_file_open(options->vmlinux, &image) : NULL;
    if (bad_table)
        note_add(&recording->notes, "not using --kallsyms %s", bad_table->message);
    if (bad_image)
        note_add(&recording->notes, "not using --vmlinux %s", bad_image->message);
    else if (image && elf_file_section(image, ".interp"))
        note_add(&recording->notes, "not using --vmlinux %s: it is a program, not a kernel",
                 options->vmlinux);
}

static struct error *open_input(struct recording *recording, const struct input_options *options)
{
    const char *const given[] = {options->symfs, options->kallsyms, options->vmlinux,
                                 options->archive};
    for (size_t i = 0; i < ARRAY_SIZE(given); i++)
        if (given[i] && access(given[i], R_OK) != 0)
            return error_errno("%s", given[i]);
    vector_each(folder, &options->source_folders)
        if (access(*folder, X_OK) != 0)
            return error_errno("%s", *folder);
    bool is_archive = bundle_is_likely(options->path);
    if (is_archive || options->archive) {
        TRY(bundle_open(is_archive ? options->path : options->archive, &recording->bundle));
        TRY(read_manifest(recording));
    }
    recording->spare_archive =
        is_archive && options->archive ? xstrdup(options->archive) : archive_beside(options->path);
    return is_archive ? open_archived_recording(recording)
                      : reader_open(options->path, &recording->reader);
}

static const struct prescan *prescan_once(void *context)
{
    struct recording *recording = context;
    LOCK_SCOPE(&recording->prescan_mutex);
    if (!recording->tried_prescan)
        recording->has_prescan =
            prescan_make(&recording->prescan, recording->reader, recording->store);
    recording->tried_prescan = true;
    return recording->has_prescan ? &recording->prescan : NULL;
}

static uint64_t birth_time(const char *path)
{
    struct statx status;
    return statx(AT_FDCWD, path, 0, STATX_BTIME, &status) == 0 ? file_birth_time(&status) : 0;
}

struct error *recording_open(const struct input_options *options, struct recording **result)
{
    OWNED(recording_free) struct recording *recording = xcalloc(1, sizeof(*recording));
    recording->path = options->path;
    recording->source_folders = options->source_folders;
    pthread_mutex_init(&recording->prescan_mutex, NULL);
    TRY(open_input(recording, options));
    check_kernel_files(recording, options);
    struct header *header = recording->header = reader_header(recording->reader);
    /* A pipe may send a header section again, which frees the first copy. */
    recording->hostname = xstrdup_or_null(header->hostname);
    recording->kernel_release = xstrdup_or_null(header->kernel_release);
    recording->arch = xstrdup_or_null(header->arch);
    uint64_t recorded_until =
        reader_file_time(recording->reader)
            ?: (uint64_t)json_integer_value(json_object_get(recording->manifest, "recorded_until"));
    recording->store = store_new(&(struct store_options){
        .symfs = options->symfs,
        .vmlinux = options->vmlinux,
        .kallsyms = options->kallsyms,
        .shared = options->shared_store,
        .bundle = recording->bundle,
        .spare_bundle = recording->spare_archive,
        .hostname = recording->hostname,
        .kernel_release = recording->kernel_release,
        .recorded_until = recorded_until,
    });
    recording->modules = modules_new(recording->store, header);
    recording->modules->archived = recording->manifest;
    recording->modules->recorded_until = recorded_until;
    recording->modules->recorded_from =
        reader_file_time(recording->reader) ? birth_time(options->path) : 0;
    recording->modules->prescan = prescan_once;
    recording->modules->prescan_context = recording;
    recording->machine = machine_new(recording->modules);
    recording->tracepoints = tracepoints_load(header);
    *result = TAKE(recording);
    return NULL;
}

void recording_free(struct recording *recording)
{
    if (!recording)
        return;
    tracepoints_free(recording->tracepoints);
    marks_cleanup(&recording->marks);
    branch_checker_cleanup(&recording->branch_checker);
    machine_free(recording->machine);
    modules_free(recording->modules);
    store_free(recording->store);
    reader_free(recording->reader);
    bundle_close(recording->bundle);
    json_decref(recording->manifest);
    prescan_cleanup(&recording->prescan);
    vector_free(&recording->totals.samples_by_event);
    strings_cleanup(&recording->notes);
    free(recording->spare_archive);
    free(recording->hostname);
    free(recording->kernel_release);
    free(recording->arch);
    free(recording);
}

uint64_t recording_stack_dump_size(const struct recording *recording)
{
    uint64_t size = recording->header->facts.stack_dump_size;
    vector_each(event, &recording->header->events)
        size = MAX(size, (*event)->attr.sample_stack_user);
    return size;
}
