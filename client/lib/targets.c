#include "client/lib/targets.h"

#include <stdio.h>
#include <stdlib.h>

#include "client/lib/host_process.h"
#include "common/base/fallible.h"
#include "common/base/thread.h"

#define LOOK_UP_EVERY_US (2 * KM_US_PER_SECOND)

// Empty at the end of the list.
static km_span next_url(km_span *list) {
    km_span url = {0};
    while (url.len == 0 && list->len > 0)
        url = km_span_trim(km_span_split(list, ','));
    return url;
}

static KM_RESULT parse_target(km_span url, km_target *target) {
    char text[KM_LINK_URL_SIZE + 1]; // A URL that is cut to fit is still too long for the parser, which says so.
    snprintf(text, sizeof text, "%.*s", (int)KM_MIN(url.len, KM_LINK_URL_SIZE), (const char *)url.data);
    KM_TRY(km_link_url_parse(text, &target->url));
    if (!target->url.has_name)
        return km_link_url_resolve(&target->url, &target->addresses);
    target->failure = km_fail(KM_UNAVAILABLE, "the name in %.128s has not resolved yet", text);
    return KM_SUCCESS;
}

km_status km_targets_parse(km_targets *targets, const char *list) {
    *targets = (km_targets){0};
    km_targets_forget_lookup(targets);
    size_t count = 0;
    for (km_span rest = km_span_of(list); next_url(&rest).len > 0;)
        count++;
    if (count == 0)
        return km_fail(KM_INVALID, "no coordinator's address is given; set KEYMILL_ADDR");
    if (count > KM_LINK_MAX_URLS)
        return km_fail(KM_INVALID, "a client takes at most %d addresses", KM_LINK_MAX_URLS);

    targets->items = calloc(count, sizeof(km_target));
    if (!targets->items)
        return KM_OUT_OF_MEMORY;
    for (km_span rest = km_span_of(list); targets->count < count; targets->count++) {
        km_target *target = &targets->items[targets->count];
        KM_TRY(parse_target(next_url(&rest), target));
        targets->has_names |= target->url.has_name;
        targets->needs_tls |= target->url.scheme == KM_LINK_TLS;
    }
    return KM_SUCCESS;
}

void km_targets_free(km_targets *targets) {
    free(targets->items);
    pthread_cond_destroy(&targets->lookup_wanted);
}

void km_targets_refresh(km_targets *targets, int64_t now_us) {
    if (!targets->has_names || targets->lookup_began_us != KM_NEVER || now_us < targets->lookup_due_us)
        return;
    targets->lookup_began_us = now_us;
    pthread_cond_signal(&targets->lookup_wanted);
}

void km_target_look_up(km_target *target, pthread_mutex_t *lock) {
    km_link_addresses addresses;
    pthread_mutex_unlock(lock);
    km_host_begin_lookup();
    km_status status = km_link_url_resolve(&target->url, &addresses);
    km_host_end_lookup();
    pthread_mutex_lock(lock);

    target->failure = status;
    if (status.code == KM_OK)
        target->addresses = addresses;
}

void km_targets_end_lookup(km_targets *targets) {
    targets->lookup_began_us = KM_NEVER;
    targets->lookup_due_us = km_now_us() + LOOK_UP_EVERY_US;
}

void km_targets_forget_lookup(km_targets *targets) {
    targets->lookup_began_us = KM_NEVER;
    targets->lookup_due_us = 0;
    targets->lookup_wanted = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
}

bool km_target_has_address(const km_target *target, const char *numeric_url) {
    for (size_t i = 0; i < target->addresses.count; i++)
        if (strcmp(target->addresses.urls[i], numeric_url) == 0)
            return true;
    return false;
}
