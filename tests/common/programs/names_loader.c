/* Loads, runs and unloads each library in turn. "memory:FILE" loads it from a memfd, and
 * "exec PROGRAM" ends the list. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

static void *load(const char *word)
{
    if (strncmp(word, "memory:", 7) != 0)
        return dlopen(word, RTLD_NOW);
    char path[64];
    int copy = memfd_create("plugin", 0);
    sendfile(copy, open(word + 7, O_RDONLY), NULL, 1 << 30);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", copy);
    return dlopen(path, RTLD_NOW);
}

int main(int count, char **words)
{
    for (int i = 1; i < count; i++) {
        if (strcmp(words[i], "exec") == 0)
            return execv(words[i + 1], words + i + 1);
        void *library = load(words[i]);
        void (*run)(void) = library ? (void (*)(void))dlsym(library, "run_plugin") : NULL;
        if (!run)
            return 1;
        printf("%p\n", (void *)run);
        fflush(stdout);
        run();
        if (strncmp(words[i], "memory:", 7) == 0)
            getchar(); /* such a file can be read only while it is mapped */
        dlclose(library);
    }
    return 0;
}
