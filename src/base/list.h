/* A circular list whose links live inside its items. */
#ifndef HK_LIST_H
#define HK_LIST_H

#include <stdbool.h>
#include <stddef.h>

typedef struct hk_list {
    struct hk_list *next, *previous;
} hk_list;

#define HK_ITEM(link, type, member) ((type *)(void *)((char *)(link)-offsetof(type, member)))
/* The body may remove the current link, and no other. */
#define HK_LIST_EACH(link, list)                                                       \
    for (hk_list * (link) = (list)->next, *following = (link)->next; (link) != (list); \
         (link) = following, following = (link)->next)

static inline void hk_list_init(hk_list *list)
{
    list->next = list->previous = list;
}

static inline bool hk_list_empty(const hk_list *list)
{
    return list->next == list;
}

static inline void hk_list_append(hk_list *list, hk_list *link)
{
    link->previous = list->previous;
    link->next = list;
    list->previous->next = link;
    list->previous = link;
}

static inline void hk_list_remove(hk_list *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
}

#endif
