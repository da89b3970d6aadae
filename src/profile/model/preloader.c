#include "profile/model/preloader.h"

#include "os/parallel.h"

static void *run(void *argument)
{
    struct preloader *preloader = argument;
    for (struct module *module; (module = channel_receive(&preloader->modules));)
        modules_load_ahead(&module, 1, preloader->detail);
    return NULL;
}

static void *load_kernel(void *argument)
{
    struct preloader *preloader = argument;
    modules_load_ahead(&preloader->kernel, 1, preloader->detail);
    return NULL;
}

void preloader_start(struct preloader *preloader, enum naming_detail detail)
{
    preloader->detail = detail;
    channel_init(&preloader->modules, SIZE_MAX);
}

bool preloader_add(struct preloader *preloader, struct module *module)
{
    /* A hidden kernel may yet be placed, and other kinds of module read what replay is changing. */
    if (module_is_file(module)) {
        channel_send(&preloader->modules, module, 1);
        if (preloader->thread_count < PRELOADER_THREADS)
            preloader->threads[preloader->thread_count++] = thread_start(run, preloader);
    } else if (module_is_vmlinux(module) && module->start && !preloader->kernel) {
        preloader->kernel = module;
        preloader->kernel_thread = thread_start(load_kernel, preloader);
    }
    return module_is_file(module) || module == preloader->kernel;
}

void preloader_stop(struct preloader *preloader)
{
    channel_close(&preloader->modules);
    while (channel_receive(&preloader->modules))
        continue;
    while (preloader->thread_count)
        pthread_join(preloader->threads[--preloader->thread_count], NULL);
    if (preloader->kernel)
        pthread_join(preloader->kernel_thread, NULL);
    channel_cleanup(&preloader->modules);
}
