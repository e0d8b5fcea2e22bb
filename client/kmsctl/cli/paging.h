// Listings that come a page at a time. Each page is printed and dropped, so memory does not grow with the listing.
#pragma once

#include "client/kmsctl/cli/output.h"

typedef struct {
    km_method_id method; // Its request has page_size and page_token; its response has the items, then next_page_token.
    const char *const *headings;
    void (*add_row)(km_cli *cli, km_table *table, const void *item);
    // These two may be NULL.
    bool (*is_shown)(const void *item);
    void (*to_json)(km_cli *cli, const void *item, km_buffer *out);
} km_listing;

// Prints every item: as a table, or with --json as {"ITEMS":[...]}.
KM_RESULT km_listing_print(km_cli *cli, const km_listing *listing, void *request);
