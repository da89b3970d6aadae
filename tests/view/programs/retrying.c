/* Works a little, then waits for as many milliseconds as it is told. With a second argument it
 * aborts. */
#include "spin.h"

#include <stdlib.h>
#include <unistd.h>

KEPT void retry(long ms)
{
    usleep((useconds_t)ms * 1000);
    STAY();
}

int main(int argc, char **argv)
{
    SPIN_MS(20);
    if (argc > 2)
        abort();
    retry(strtol(argv[1], NULL, 10));
    return 0;
}
