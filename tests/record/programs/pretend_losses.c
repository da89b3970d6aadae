/* Preloaded, it adds one to each event's count of lost samples. */
#include <dlfcn.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/types.h>

ssize_t read(int fd, void *buffer, size_t size);

ssize_t read(int fd, void *buffer, size_t size)
{
    ssize_t (*real)(int, void *, size_t);
    *(void **)&real = dlsym(RTLD_NEXT, "read");
    ssize_t taken = real(fd, buffer, size);
    uint64_t id, *value_id_lost = buffer;
    if (taken == 3 * sizeof(uint64_t) && ioctl(fd, PERF_EVENT_IOC_ID, &id) == 0)
        value_id_lost[2]++;
    return taken;
}
