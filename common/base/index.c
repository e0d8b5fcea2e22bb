#include "common/base/index.h"

#include <stdlib.h>

#include "common/base/memory.h"

enum { FIRST_BUCKETS = 64, BUCKETS_PER_ITEM = 4 };

static void link_in(km_index *index, km_indexed *item) {
    km_indexed **bucket = &index->buckets[item->hash & (index->bucket_count - 1)];
    item->next = *bucket;
    *bucket = item;
}

static void grow(km_index *index) {
    km_index old = *index;
    index->bucket_count = KM_MAX(2 * old.bucket_count, FIRST_BUCKETS);
    index->buckets = km_alloc(index->bucket_count, sizeof(km_indexed *));
    for (size_t i = 0; i < old.bucket_count; i++)
        for (km_indexed *item = old.buckets[i], *next = NULL; item; item = next) {
            next = item->next;
            link_in(index, item);
        }
    free(old.buckets);
}

void km_index_add(km_index *index, km_indexed *item, uint32_t hash) {
    index->count++;
    if (index->count * BUCKETS_PER_ITEM > index->bucket_count)
        grow(index);
    item->hash = hash;
    link_in(index, item);
}

void km_index_remove(km_index *index, km_indexed *item) {
    km_indexed **link = &index->buckets[item->hash & (index->bucket_count - 1)];
    for (; *link != item; link = &(*link)->next)
        if (!*link)
            km_panic("an index lost an item");
    *link = item->next;
    index->count--;
}

void km_index_free(km_index *index) {
    free(index->buckets);
    *index = (km_index){0};
}
