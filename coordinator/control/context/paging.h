// What the methods that list a page at a time share.
#pragma once

#include "common/base/status.h"

enum { KM_DEFAULT_PAGE_SIZE = 100, KM_MAX_PAGE_SIZE = 1000 };

static inline KM_RESULT km_page_size(uint32_t asked, size_t *out) {
    if (asked > KM_MAX_PAGE_SIZE)
        return km_fail(KM_INVALID, "a page holds at most %d entries", KM_MAX_PAGE_SIZE);
    *out = asked ? asked : KM_DEFAULT_PAGE_SIZE;
    return KM_SUCCESS;
}

static inline KM_RESULT km_page_token_refused(void) {
    return km_fail(KM_INVALID, "the page token is not valid: give the next_page_token of the page before, or none");
}
