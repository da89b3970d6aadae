#include "rdma/softdev/device/engine/device.h"

#include "os/clock.h"
#include "rdma/softdev/quiet_write.h"

struct device device;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t acks_changed = PTHREAD_COND_INITIALIZER;
static unsigned waiters;

void device_lock(void)
{
    if (pthread_mutex_trylock(&lock)) {
        __atomic_add_fetch(&waiters, 1, __ATOMIC_RELAXED);
        pthread_mutex_lock(&lock);
        __atomic_sub_fetch(&waiters, 1, __ATOMIC_RELAXED);
    }
    device.transport.now = clock_ns(CLOCK_MONOTONIC);
}

void device_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

bool device_lock_wanted(void)
{
    return __atomic_load_n(&waiters, __ATOMIC_RELAXED);
}

bool device_try_lock(void)
{
    if (device_lock_wanted() || pthread_mutex_trylock(&lock))
        return false;
    device.transport.now = clock_ns(CLOCK_MONOTONIC);
    return true;
}

void device_reset_lock(void)
{
    pthread_mutex_init(&lock, NULL);
    pthread_cond_init(&acks_changed, NULL);
    waiters = 0;
}

void device_await_acks(const uint32_t *acknowledged, const uint32_t *taken)
{
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    while ((int32_t)(*taken - *acknowledged) > 0)
        pthread_cond_wait(&acks_changed, &lock);
    pthread_setcancelstate(cancel_state, NULL);
}

void device_count_acks(uint32_t *acknowledged, unsigned count)
{
    DEVICE_SCOPE();
    *acknowledged += count;
    pthread_cond_broadcast(&acks_changed);
}

void device_say(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    OWNED(free) char *text = xvformat(format, args);
    va_end(args);
    replace_string(&text, xformat(DEVICE_NAME ": %s", text));
    tell_user(text);
}
