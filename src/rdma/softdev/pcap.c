/*
 * Writers never wait for each other, since a debugger may stop one at any time: a record is one
 * appending write. They announce themselves with locks on single bytes, which end with the process.
 */
#include "rdma/softdev/pcap.h"

#include "base/map.h"
#include "os/output_file.h"
#include "rdma/softdev/packet.h"
#include "rdma/softdev/quiet_write.h"

#include <errno.h>
#include <fcntl.h>
#include <net/ethernet.h>
#include <netinet/udp.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>

/* The locked bytes. A device's is FIRST_DEVICE plus its address. */
enum { SETTING_UP, IN_USE, FIRST_DEVICE };
/* A kill interrupts a write only at a page's edge. */
enum { SMALLEST_PAGE = 4096 };

static const struct file_header {
    uint32_t magic;
    uint16_t major, minor;
    uint32_t unused[2], max_packet_size, link_type;
} file_header = {.magic = 0xa1b23c4d, /* times in nanoseconds */
                 .major = 2,
                 .minor = 4,
                 .max_packet_size = 1 << 18,
                 .link_type = 1};

struct pcap_record {
    uint32_t seconds, nanoseconds, stored, length;
    struct ether_header ethernet;
    struct iphdr ip;
    struct udphdr udp;
} __attribute__((packed));

enum { BEFORE_FRAME = offsetof(struct pcap_record, ethernet) };

struct roce_pcap {
    int fd;
    bool is_full;
    struct map writers; /* addresses of peers that write to this file too */
};

static bool lock_byte(int fd, int command, short type, off_t byte)
{
    return fcntl(fd, command, &(struct flock){.l_type = type, .l_start = byte, .l_len = 1}) == 0;
}

static bool is_locked(int fd, off_t byte)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
    return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static bool write_whole(int fd, const struct iovec *parts, int count)
{
    size_t size = 0;
    for (int i = 0; i < count; i++)
        size += parts[i].iov_len;
    ssize_t written = write_without_signals(fd, parts, count);
    if (written >= 0 && (size_t)written < size)
        errno = (uint64_t)lseek(fd, 0, SEEK_CUR) >= file_size_limit() ? EFBIG : ENOSPC;
    return (size_t)written == size;
}

/* The header comes first, so that an earlier capture stays if nothing can be written. */
static bool start_file(int fd)
{
    return write_whole(fd, &(struct iovec){(void *)&file_header, sizeof(file_header)}, 1) &&
           ftruncate(fd, sizeof(file_header)) == 0;
}

struct error *roce_pcap_begin(const char *path, int *fd, bool *lacks_room)
{
    OWNED(close) int file = -1;
    TRY(output_open_in_place(path, O_RDWR | O_NONBLOCK, 0600, &file));
    struct stat status;
    if (fstat(file, &status) < 0)
        return error_errno("cannot write %s", path);
    if (!S_ISREG(status.st_mode))
        return error_new(ERROR_USAGE, "--pcap needs a regular file, and %s is not one", path);
    if (!lock_byte(file, F_OFD_SETLKW, F_WRLCK, SETTING_UP) ||
        !lock_byte(file, F_OFD_SETLK, F_RDLCK, IN_USE))
        return error_errno("cannot lock %s", path);
    if (!is_locked(file, IN_USE) && !start_file(file)) {
        *lacks_room = errno == ENOSPC || errno == EFBIG || errno == EDQUOT;
        return error_errno("cannot write %s", path);
    }
    lock_byte(file, F_OFD_SETLK, F_UNLCK, SETTING_UP);
    *fd = TAKE_FD(file);
    return NULL;
}

static void set_mac(uint8_t mac[ETH_ALEN], uint32_t address)
{
    mac[0] = 2; /* locally administered */
    mac[1] = 0;
    memcpy(mac + 2, &address, sizeof(address));
}

/* The IP header is the one that the kernel gives the device's packets, and that the ICRC covers. */
static struct pcap_record record_for(const struct sockaddr_in *from, const struct sockaddr_in *to,
                                     size_t payload)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint32_t length = sizeof(struct pcap_record) - BEFORE_FRAME + payload;
    struct pcap_record record = {
        .seconds = now.tv_sec,
        .nanoseconds = now.tv_nsec,
        .stored = length,
        .length = length,
        .ethernet.ether_type = htons(ETHERTYPE_IP),
        .ip = packet_ip_header(from->sin_addr, to->sin_addr, payload),
        .udp = {.source = from->sin_port,
                .dest = to->sin_port,
                .len = htons(sizeof(struct udphdr) + payload)},
    };
    set_mac(record.ethernet.ether_shost, record.ip.saddr);
    set_mac(record.ethernet.ether_dhost, record.ip.daddr);
    return record;
}

/* The size of the record whose headers are at `at`, or 0 if there are none. */
static size_t record_size(const uint8_t *file, size_t size, size_t at)
{
    struct pcap_record record;
    if (at > size || size - at < sizeof(record))
        return 0;
    memcpy(&record, file + at, sizeof(record));
    bool is_sound = record.stored == record.length && record.ip.version == IPVERSION &&
                    record.stored == ETH_HLEN + (uint32_t)ntohs(record.ip.tot_len) &&
                    ip_checksum(record.ip) == 0;
    return is_sound ? BEFORE_FRAME + record.stored : 0;
}

/* Closes up the gaps left by torn records, and returns the new size. */
static size_t drop_torn_records(uint8_t *file, size_t size)
{
    size_t kept = sizeof(file_header);
    for (size_t at = kept; at < size;) {
        size_t claimed = record_size(file, size, at), end = claimed ? at + claimed : SIZE_MAX;
        size_t next = end;
        if (end != size && !record_size(file, size, end)) {
            /* This record or the next is torn. Whatever follows a tear starts a page. */
            next = (at / SMALLEST_PAGE + 1) * SMALLEST_PAGE;
            while (next < size && !record_size(file, size, next))
                next += SMALLEST_PAGE;
        }
        if (end <= next && end <= size) {
            if (kept != at)
                memmove(file + kept, file + at, claimed);
            kept += claimed;
        }
        at = next;
    }
    return kept;
}

void roce_pcap_finish(int fd)
{
    OWNED(close) int file = fd;
    struct stat status;
    if (file < 0 || !lock_byte(file, F_OFD_SETLKW, F_WRLCK, SETTING_UP) ||
        is_locked(file, IN_USE) || fstat(file, &status) < 0 ||
        (size_t)status.st_size <= sizeof(file_header))
        return;
    uint8_t *content = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (content == MAP_FAILED)
        return;
    size_t kept = drop_torn_records(content, status.st_size);
    munmap(content, status.st_size);
    (void)!ftruncate(file, (off_t)kept);
}

struct roce_pcap *roce_pcap_open(const char *path, struct in_addr own)
{
    int fd = open(path, O_RDWR | O_APPEND | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    lock_byte(fd, F_OFD_SETLK, F_RDLCK, IN_USE);
    lock_byte(fd, F_OFD_SETLK, F_RDLCK, FIRST_DEVICE + (off_t)own.s_addr);
    struct roce_pcap *pcap = xcalloc(1, sizeof(*pcap));
    pcap->fd = fd;
    return pcap;
}

void roce_pcap_close(struct roce_pcap *pcap)
{
    if (!pcap)
        return;
    close(pcap->fd);
    map_cleanup(&pcap->writers);
    free(pcap);
}

bool roce_pcap_sent(struct roce_pcap *pcap, const struct sockaddr_in *from,
                    const struct sockaddr_in *to, struct iovec datagram)
{
    if (pcap->is_full)
        return true;
    struct pcap_record record = record_for(from, to, datagram.iov_len);
    pcap->is_full =
        !write_whole(pcap->fd, (struct iovec[]){{&record, sizeof(record)}, datagram}, 2);
    return !pcap->is_full;
}

/* Remembered, because a peer's last packets may be read after it has ended. */
static bool writes_here(struct roce_pcap *pcap, struct in_addr peer)
{
    if (!map_get(&pcap->writers, peer.s_addr) &&
        is_locked(pcap->fd, FIRST_DEVICE + (off_t)peer.s_addr))
        *map_slot(&pcap->writers, peer.s_addr) = true;
    return map_get(&pcap->writers, peer.s_addr);
}

bool roce_pcap_received(struct roce_pcap *pcap, const struct sockaddr_in *from,
                        const struct sockaddr_in *to, struct iovec datagram)
{
    return from->sin_addr.s_addr == to->sin_addr.s_addr || writes_here(pcap, from->sin_addr) ||
           roce_pcap_sent(pcap, from, to, datagram);
}
