#include "symbolize/status.h"

#include "base/notes.h"
#include "os/distribution.h"
#include "os/host.h"
#include "symbolize/jit_code.h"
#include "symbolize/module_names.h"
#include "symbolize/naming.h"

const char *naming_level_text(enum naming_level level)
{
    static const char *const texts[] = {"no names", "exported names only", "names, no lines",
                                        "names and lines"};
    return texts[level];
}

static bool is_system_path(const char *path)
{
    return text_starts(path, "/usr/") || text_starts(path, "/lib") || text_starts(path, "/bin/") ||
           text_starts(path, "/sbin/");
}

static void describe_file(const struct module *module, struct module_status *status,
                          string_vector *problems)
{
    if (status->level == NAMES_NONE && !module->names->file.entry->object) {
        if (!module->names->file.entry->refusals.count)
            note_add(problems, "file not found");
        status->fix = xstrdup("give the recorded build with --symfs DIR, or run `sonde archive` "
                              "where it was recorded");
    } else if (module->names->file.entry->object &&
               !object_has_code(module->names->file.entry->object)) {
        note_add(problems, "only its debug file was found, which cannot unwind stacks");
        status->fix = xstrdup("give the recorded build with --symfs DIR");
    } else if (status->level < NAMES_ALL && module_is_vdso(module)) {
        note_add(problems, "its inner functions have no symbols");
        status->fix = xstrdup("install the kernel's debug package, or set DEBUGINFOD_URLS");
    } else if (status->level < NAMES_ALL) {
        note_add(problems, "it is stripped");
        status->fix =
            is_system_path(module->path)
                ? xstrdup(distribution_debug_data()->any)
                : xstrdup("build it with -g and do not strip it, or give its debug file with "
                          "--symfs DIR");
    }
}

static void describe_kernel(const struct module *module, struct module_status *status,
                            string_vector *problems)
{
    const struct modules *modules = module->owner;
    if (status->level != NAMES_NONE)
        return;
    if (!modules->kernel->start) {
        const char *why = modules->header->facts.why_kernel_is_hidden;
        note_add(problems, "kernel addresses were hidden while recording: %s",
                 why
                     ?: "see kernel.kptr_restrict; run `sudo sysctl kernel.kptr_restrict=0 "
                        "kernel.perf_event_paranoid=1` before recording");
    } else if (!store_is_local_kernel(modules->store, &modules->kernel->request.build_id)) {
        note_add(problems, "recorded on another kernel (%s)",
                 modules->header->kernel_release ?: "release unknown");
    } else if (!module->names->advice.warning && module_is_vmlinux(module) && geteuid() != 0) {
        OWNED(free) char *why = host_why_addresses_are_hidden();
        note_add(problems, "%s", why);
    }
    status->fix = xstrdup(
        module_is_vmlinux(module)
            ? "pass --kallsyms FILE (that kernel's /proc/kallsyms, read as root) or --vmlinux FILE"
            : "pass --kallsyms FILE from the recorded boot, or give its .ko with --symfs DIR");
}

static void describe_jit(const struct module *module, struct module_status *status,
                         string_vector *problems)
{
    if (jit_code_seems_foreign(module))
        note_add(problems, "its file names none of its code, so another process with the same pid "
                           "may have written it");
    else if (status->level != NAMES_NONE)
        return;
    else if (!module->names->advice.warning)
        note_add(problems, "the program wrote no JIT map");
    status->looked = xstrdup(module->jit->dump_path ?: module->path);
    status->fix = xformat(
        "run it with `node --perf-basic-prof`, `java -XX:+UnlockDiagnosticVMOptions "
        "-XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer`, DOTNET_PerfMapEnabled=1 or the like; a "
        "JVM that still runs writes its map on `jcmd %d Compiler.perfmap`",
        module->jit->pid);
}

static void describe_unknown(const struct module *module, struct module_status *status,
                             string_vector *problems)
{
    (void)status;
    note_add(problems, module->owner->header->facts.lost_side_records
                           ? "the records of what was mapped there were lost"
                           : "nothing was mapped at these addresses");
}

/* Each adds what its kind of module lacks, and the fix. */
static void (*const describers[MODULE_KINDS])(const struct module *, struct module_status *,
                                              string_vector *) = {
    [MODULE_UNKNOWN] = describe_unknown,
    [MODULE_FILE] = describe_file,
    [MODULE_VDSO] = describe_file,
    [MODULE_JIT] = describe_jit,
    [MODULE_KERNEL] = describe_kernel,
    [MODULE_KERNEL_MODULE] = describe_kernel,
    [MODULE_KERNEL_SYMBOL] = describe_kernel,
};

static bool lacks_companion(struct object *object)
{
    return object && text_ends(object_problem(object) ?: "", "is missing or from another build");
}

static char *fix_for_warning(const struct module *module, struct object *object)
{
    if (module->names->advice.fix)
        return xstrdup(module->names->advice.fix);
    if (object && object_hides_folding(object))
        return xstrdup("build it with -g");
    return lacks_companion(object)
               ? xstrdup("put that build's file there, or give it with --symfs DIR")
               : NULL;
}

struct module_status module_status(struct module *module)
{
    struct module_status status = {0};
    OWNED(strings) string_vector problems = {0};
    location_symbol((struct location){module, module->file_offset}); /* binds it */
    struct object *object = module_object(module);
    if (object) {
        status.level = object_naming_level(object);
        status.origin = xstrdup((object_debug_file(object) ?: object_file(object))->path);
    }
    if (status.level < NAMES_AND_LINES && module->names->origin) {
        status.level = module->names->table.sites.count ? NAMES_AND_LINES : NAMES_ALL;
        replace_string(&status.origin, xstrdup(module->names->origin));
    }
    if (module->names->advice.warning)
        note_add(&problems, "%s", module->names->advice.warning);
    if (object && object_problem(object))
        note_add(&problems, "%s", object_problem(object));
    if (object && object_hides_folding(object))
        note_add(&problems, "if it was linked with --icf, a function also has the time of those "
                            "folded into it, of which mold leaves no symbol");
    if (object && module->names->file.entry->is_unverified)
        note_add(
            &problems,
            module->request.build_id.size
                ? "%s may be another arrangement than the one that ran: BOLT gives all one build-id"
                : "the recording has no build-id to check %s against",
            object_file(object)->path);
    status.has_warning = problems.count && status.level != NAMES_NONE;

    if (module->names->file.entry) {
        const struct store_options *options = store_options(module->owner->store);
        bool user_gave_source =
            module_is_vmlinux(module) && (options->kallsyms || options->vmlinux);
        if (status.level < NAMES_ALL || user_gave_source || status.has_warning ||
            (!module_in_kernel(module) && status.level < NAMES_AND_LINES))
            vector_each(refusal, &module->names->file.entry->refusals)
                if (!lacks_companion(object) || !text_ends(*refusal, "is from another build"))
                    note_add(&problems, "%s", *refusal);
        status.has_warning |= user_gave_source && problems.count && status.level != NAMES_NONE;
        status.looked = module->names->file.entry->places.count
                            ? text_join(&module->names->file.entry->places, ", ")
                            : NULL;
    }
    if (describers[module->kind])
        describers[module->kind](module, &status, &problems);
    status.fix = status.fix ?: fix_for_warning(module, object);
    status.problem = problems.count ? text_join(&problems, "; ") : NULL;
    return status;
}

void module_status_cleanup(struct module_status *status)
{
    free(status->origin);
    free(status->problem);
    free(status->looked);
    free(status->fix);
}

char *module_status_line(const struct module *module, const struct module_status *status)
{
    OWNED(strings) string_vector parts = {0};
    if (status->problem)
        vector_push(&parts, xstrdup(status->problem));
    bool says_no_id = status->problem && strstr(status->problem, "has no build-id");
    if (module->names->file.entry && (module->request.build_id.size || !says_no_id))
        vector_push(&parts,
                    module->request.build_id.size
                        ? xformat("build-id %s", build_id_text(&module->request.build_id).hex)
                        : xstrdup("no build-id"));
    if (status->looked && (status->fix || status->has_warning))
        vector_push(&parts, xformat("looked in %s", status->looked));
    if (status->fix)
        vector_push(&parts, xformat("to fix: %s", status->fix));
    return text_join(&parts, "; ");
}
