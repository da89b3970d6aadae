/* Sleeps very often, and does nothing else. */
#include <unistd.h>

int main(void)
{
    for (int i = 0; i < 15000; i++)
        usleep(20);
    return 0;
}
