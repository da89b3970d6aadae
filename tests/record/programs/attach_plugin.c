#include "spin.h"

void plugin_work(double ms);

void plugin_work(double ms)
{
    SPIN_MS(ms);
}
