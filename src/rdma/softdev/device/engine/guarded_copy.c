#include "rdma/softdev/device/engine/guarded_copy.h"

#include "rdma/softdev/packet.h"
#include "rdma/softdev/quiet_write.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static int file = -1;
static void *page = MAP_FAILED;

struct error *guarded_copy_open(void)
{
    if (file_size_limit() < PACKET_MAX_SIZE)
        return NULL;
    file = memfd_create("sonde0", MFD_CLOEXEC);
    if (file >= 0 && ftruncate(file, PACKET_MAX_SIZE) == 0)
        page = mmap(NULL, PACKET_MAX_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (page == MAP_FAILED)
        return error_errno("cannot make a memory file");
    fcntl(file, F_SETFL, O_NOATIME);
    return NULL;
}

void guarded_copy_close(void)
{
    if (page != MAP_FAILED)
        syscall(SYS_munmap, page, PACKET_MAX_SIZE); /* the checker's munmap takes a lock */
    page = MAP_FAILED;
    close_cleanup(&file);
}

/* Slower, but a file-size limit does not apply to it. */
static bool copy_without_file(long call, const void *ours, uintptr_t theirs, size_t size)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    struct iovec local = {(void *)ours, size}, remote = {(void *)theirs, size};
    return syscall(call, gettid(), &local, 1L, &remote, 1L, 0L) == (long)size;
}

/* The bare system calls are not cancellation points, and no sanitizer looks at their buffers. */
bool guarded_load(void *unused, void *to, uintptr_t from, size_t size)
{
    (void)unused;
    if (file < 0)
        return copy_without_file(SYS_process_vm_readv, to, from, size);
    if (syscall(SYS_pwrite64, file, from, size, 0L) != (long)size)
        return false;
    memcpy(to, page, size);
    return true;
}

bool guarded_store(void *unused, uintptr_t to, const void *from, size_t size)
{
    (void)unused;
    if (file < 0)
        return copy_without_file(SYS_process_vm_writev, from, to, size);
    memcpy(page, from, size);
    return syscall(SYS_pread64, file, to, size, 0L) == (long)size;
}
