// Built twice: as a library with -DLIBRARY, and as the program that loads it.
#include "spin.h"

#include <dlfcn.h>
#include <sonde/region.h>

#ifdef LIBRARY
namespace plugin
{
KEPT void work(int ms)
{
    sonde_region_begin("spin");
    SPIN_MS(ms);
    sonde_region_end();
}
} // namespace plugin

extern "C" void run()
{
    plugin::work(50);
    SPIN_MS(50);
}
#else
int main()
{
    for (int i = 0; i < 2; i++) {
        void *library = dlopen("./plugin.so", RTLD_NOW);
        reinterpret_cast<void (*)()>(dlsym(library, "run"))();
        dlclose(library);
    }
}
#endif
