#include "os/library.h"

#include "os/distribution.h"

#include <dlfcn.h>
#include <string.h>

struct error *library_load(struct library *library)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    LOCK_SCOPE(&mutex);
    if (library->is_loaded)
        return NULL;
    void *handle = dlopen(library->soname, RTLD_NOW);
    if (!handle) {
        OWNED(free) char *fix = distribution_install_library(library->soname, library->project);
        return error_new(ERROR_ABSENT, "%s cannot be loaded; to fix: %s", library->soname, fix);
    }
    for (size_t i = 0; library->names[i]; i++) {
        void *function = dlsym(handle, library->names[i]);
        if (!function)
            return error_new(ERROR_UNSUPPORTED, "%s has no function %s", library->soname,
                             library->names[i]);
        memcpy((char *)library->table + i * sizeof(function), &function, sizeof(function));
    }
    library->is_loaded = true;
    return NULL;
}
