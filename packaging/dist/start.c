/*
 * Loaded into the tarball's Sonde before it starts. Gives it the command line, the name and the
 * environment that it would have had without the launcher, and points its C library at the bundled
 * data. Nothing is added to the environment, which the watched program inherits.
 */
#include "launch.h"

#include <dlfcn.h>
#include <errno.h>
#include <iconv.h>
#include <locale.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

/* Moves the user's words over the loader's. ps shows them, and helper processes rewrite them. */
static void restore_command_line(int argc, char **argv)
{
    char *next = argv[0] - sizeof(LOADER_WORDS);
    if (memcmp(next, LOADER_WORDS, sizeof(LOADER_WORDS)) != 0)
        return;
    /* The program's path lies between the first two words. */
    char *last = argc > 1 ? argv[argc - 1] : strchr(argv[0], '\0') + 1, *end = strchr(last, '\0');
    for (int i = 0; i < argc; i++) {
        size_t size = strlen(argv[i]) + 1;
        argv[i] = memmove(next, argv[i], size);
        next += size;
    }
    memset(next, 0, (size_t)(end - next));
    program_invocation_name = argv[0];
    program_invocation_short_name = basename(argv[0]);
    prctl(PR_SET_NAME, program_invocation_short_name);
}

/*
 * Loads the bundled locale, which stays in force if the server has no such one. Also has the C
 * library read its list of converters, which it does only once: the server's would not fit it.
 */
static void load_bundled_data(void)
{
    Dl_info self;
    char *variables[3] = {NULL}, **own = environ;
    dladdr((void *)load_bundled_data, &self);
    int length = (int)(basename(self.dli_fname) - self.dli_fname);
    if (asprintf(&variables[0], "LOCPATH=%.*slocale", length, self.dli_fname) < 0 ||
        asprintf(&variables[1], "GCONV_PATH=%.*sgconv", length, self.dli_fname) < 0)
        abort();
    environ = variables;
    iconv_t converter = iconv_open("UTF-8", "WCHAR_T");
    setlocale(LC_CTYPE, "C.UTF-8");
    environ = own;
    if ((intptr_t)converter != -1)
        iconv_close(converter);
}

__attribute__((constructor)) static void start(int argc, char **argv)
{
    restore_command_line(argc, argv);
    for (char **variable = environ; *variable; variable++)
        if (strncmp(*variable, HIDDEN_VARIABLE, strlen(HIDDEN_VARIABLE)) == 0)
            **variable = *LOADER_VARIABLE;
    load_bundled_data();
}
