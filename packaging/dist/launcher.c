/*
 * bin/sonde of the tarball. A program names its loader by an absolute path, so this static one
 * finds the bundled loader and has that run the real program.
 */
#include "launch.h"

#include <err.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

static char *bundled(const char *own_folder, const char *name)
{
    char *path;
    if (asprintf(&path, "%s/../lib/sonde/%s", own_folder, name) < 0)
        err(1, NULL);
    return path;
}

int main(int argc, char **argv)
{
    static char fixed[] = LOADER_WORDS;
    char self[PATH_MAX];
    /* Unlike /proc/self/exe, this works where /proc is not mounted. */
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    if (!realpath((const char *)getauxval(AT_EXECFN), self))
        err(1, "cannot find Sonde's own folder");
    const char *folder = dirname(self);

    char **words = calloc(sizeof(fixed) + (size_t)argc, sizeof(*words)), **next = words;
    if (!words)
        err(1, NULL);
    for (char *word = fixed; word < fixed + sizeof(fixed); word += strlen(word) + 1)
        *next++ = word;
    *next++ = argv[0];
    *next++ = bundled(folder, "sonde");
    for (int i = 1; i < argc; i++)
        *next++ = argv[i];

    for (char **variable = environ; *variable; variable++)
        if (strncmp(*variable, LOADER_VARIABLE, strlen(LOADER_VARIABLE)) == 0)
            **variable = *HIDDEN_VARIABLE;
    char *loader = bundled(folder, "ld.so");
    execv(loader, words);
    err(1, "cannot run %s", loader);
}
