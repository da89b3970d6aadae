#include "record/settings/mark_link.h"

#include <errno.h>
#include <sys/socket.h>

struct mark_packet {
    struct mark_record mark;
    uint64_t time, wants_answer;
    char name[4096];
};

struct error *mark_link_open(int *for_sonde, int *for_helper)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return error_errno("cannot prepare for regions");
    *for_sonde = ends[0];
    *for_helper = ends[1];
    return NULL;
}

bool mark_link_send(int link, const struct mark_record *mark, uint64_t time, bool wants_answer)
{
    struct mark_packet packet;
    size_t length = MIN(strlen(mark->name), sizeof(packet.name) - 1);
    packet.mark = *mark;
    packet.time = time;
    packet.wants_answer = wants_answer;
    memcpy(packet.name, mark->name, length);
    return TEMP_FAILURE_RETRY(
               send(link, &packet, offsetof(struct mark_packet, name) + length, MSG_NOSIGNAL)) > 0;
}

bool mark_link_await_answer(int link)
{
    return TEMP_FAILURE_RETRY(recv(link, &(char){0}, 1, 0)) > 0;
}

bool mark_link_serve(int link, mark_handler *handler, void *context)
{
    struct mark_packet packet;
    ssize_t size;
    while ((size = recv(link, &packet, sizeof(packet), MSG_DONTWAIT)) > 0) {
        packet.name[(size_t)size - offsetof(struct mark_packet, name)] = '\0';
        packet.mark.name = packet.name;
        handler(context, &packet.mark, packet.time);
        if (packet.wants_answer)
            send(link, "", 1, MSG_NOSIGNAL);
    }
    return size < 0 && errno == EAGAIN;
}
