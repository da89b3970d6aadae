#include "rdma/softdev/cm/protocol/links.h"

#include "base/map.h"

#include <search.h>

DEFINE_ORDER(compare_ids, struct cm_link, id)

static int compare_peer_ids(const void *first, const void *second)
{
    const struct cm_link *a = first, *b = second;
    return COMPARE(pair_key(a->peer.s_addr, a->peer_id), pair_key(b->peer.s_addr, b->peer_id));
}

static void insert(void **tree, struct cm_link *link, comparison_fn_t compare)
{
    *(struct cm_link **)checked(tsearch(link, tree, compare)) = link;
}

void cm_links_list(struct cm_links *links, struct cm_link *link)
{
    insert(&links->by_id, link, compare_ids);
    if (link->is_passive)
        insert(&links->by_peer_id, link, compare_peer_ids);
}

void cm_links_unlist(struct cm_links *links, struct cm_link *link)
{
    tdelete(link, &links->by_id, compare_ids);
    if (link->is_passive)
        tdelete(link, &links->by_peer_id, compare_peer_ids);
}

struct cm_link *cm_links_find(const struct cm_links *links, struct in_addr from,
                              const struct cm_message *message)
{
    struct cm_link wanted = {.id = message->receiver, .peer = from, .peer_id = message->sender};
    struct cm_link **found = message->receiver
                                 ? tfind(&wanted, &links->by_id, compare_ids)
                                 : tfind(&wanted, &links->by_peer_id, compare_peer_ids);
    if (!found || (*found)->peer.s_addr != from.s_addr)
        return NULL;
    return (*found)->state == CM_REQ_SENT || (*found)->peer_id == message->sender ? *found : NULL;
}

struct cm_link *cm_links_add(struct cm_links *links, const struct cm_link *link)
{
    struct cm_link *copy = xmemdup(link, sizeof(*link));
    copy->place = links->all.count;
    cm_links_list(links, copy);
    return vector_push(&links->all, copy);
}

void cm_links_remove(struct cm_links *links, struct cm_link *link)
{
    struct cm_link *last = links->all.items[--links->all.count];
    last->place = link->place;
    links->all.items[link->place] = last;
    free(link);
}

static void keep(void *link)
{
    (void)link;
}

void cm_links_cleanup(struct cm_links *links)
{
    tdestroy(links->by_id, keep);
    tdestroy(links->by_peer_id, keep);
    vector_each(link, &links->all)
        free(*link);
    vector_free(&links->all);
}
