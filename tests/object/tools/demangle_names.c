/* For each symbol on stdin, prints its name, a tab, and its signature if it has one. */
#include "base/cleanup.h"
#include "object/symbols/demangle.h"

#include <stdio.h>
#include <string.h>

int main(void)
{
    OWNED(free) char *line = NULL;
    for (size_t room = 0; getline(&line, &room, stdin) > 0;) {
        OWNED(arena) struct arena text = {0};
        line[strcspn(line, "\n")] = '\0';
        OWNED(free) char *signature = demangle_signature(line);
        printf("%s\t%s\n", demangle(&text, line), signature ?: "");
    }
    return 0;
}
