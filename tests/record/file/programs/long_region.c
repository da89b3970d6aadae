/* Runs generated code inside two regions, as the second program with its pid that makes any. */
#include "spin.h"

#include <sonde/region.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __x86_64__ /* dec %rdi; jnz .-3; ret */
static const unsigned char loop[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
#else /* subs x0, x0, 1; b.ne .-4; ret */
static const unsigned loop[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
#endif

int main(int argc, char **argv)
{
    char path[64], *code = mmap(NULL, sizeof(loop), PROT_READ | PROT_WRITE | PROT_EXEC,
                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (argc == 1)
        return execl(argv[0], argv[0], "again", NULL);
    memcpy(code, loop, sizeof(loop));
    __builtin___clear_cache(code, code + sizeof(loop));
    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w"), *note = fopen("map_path", "w");
    if (map && note) {
        fprintf(map, "%lx %zx jitted_loop\n", (unsigned long)code, sizeof(loop));
        fputs(path, note);
    }
    if (map)
        fclose(map);
    if (note)
        fclose(note);
    void (*jitted_loop)(long);
    memcpy(&jitted_loop, &code, sizeof(code));
    sonde_region_begin("outer");
    sonde_region_begin("inner");
    for (double until = thread_ms() + 500; thread_ms() < until;)
        jitted_loop(1000000);
    return 0;
}
