#include "client/lib/dialling.h"

#include <stdio.h>
#include <stdlib.h>

#include <utlist.h>

#include "client/lib/unreachable.h"
#include "common/base/fallible.h"
#include "common/base/thread.h"

// For connecting, the TLS handshake and the greetings together. It is long because either host may be short of CPU.
enum { ATTEMPT_SECONDS = 10 };
// Kubernetes takes a pod's address off its name while the pod still drains.
#define UNLISTED_GRACE_US (25 * KM_US_PER_SECOND)

static void dial(km_subchannel *subchannel, int64_t now) {
    subchannel->dialled_us = now;
    km_status status = km_connection_dial(&subchannel->connection, subchannel->url);
    if (status.code != KM_OK)
        km_subchannel_disconnect(subchannel, status.message, now);
}

static void assign_target(km_subchannel *subchannel, const km_target *target) {
    const km_subchannels *all = subchannel->all;
    subchannel->target = target;
    subchannel->connection.server_name = all->server_name ? all->server_name : target->url.host;
    subchannel->unlisted_us = KM_NEVER;
}

static KM_RESULT follow_address(km_subchannels *all, const km_target *target, const char *url, int64_t now) {
    for (km_subchannel *known = all->first; known; known = known->next) {
        if (strcmp(known->url, url) != 0)
            continue;
        // The address has moved to this name, so this is what its certificate will say.
        if (known->unlisted_us != KM_NEVER)
            assign_target(known, target);
        return KM_SUCCESS;
    }

    km_subchannel *subchannel = malloc(sizeof *subchannel);
    if (!subchannel)
        return KM_OUT_OF_MEMORY;
    *subchannel =
        (km_subchannel){.all = all, .connection = {.settings = &all->settings, .transport = KM_TRANSPORT_INIT}};
    assign_target(subchannel, target);
    snprintf(subchannel->url, sizeof subchannel->url, "%s", url);
    DL_APPEND(all->first, subchannel);
    dial(subchannel, now);
    return KM_SUCCESS;
}

km_status km_dialling_follow_targets(km_subchannels *all) {
    const km_targets *targets = all->targets;
    int64_t now = km_now_us();
    // An idle client puts its look-ups off, so an address may have been gone since this one was due.
    int64_t gone_since_us = KM_MIN(targets->lookup_due_us, now);
    for (km_subchannel *subchannel = all->first; subchannel; subchannel = subchannel->next) {
        bool listed = km_target_has_address(subchannel->target, subchannel->url);
        subchannel->unlisted_us = listed ? KM_NEVER : KM_MIN(subchannel->unlisted_us, gone_since_us);
    }
    for (const km_target *target = targets->items; target < targets->items + targets->count; target++)
        for (size_t i = 0; i < target->addresses.count; i++)
            KM_TRY(follow_address(all, target, target->addresses.urls[i], now));
    return KM_SUCCESS;
}

static void remove_subchannel(km_subchannels *all, km_subchannel *subchannel) {
    km_connection_close(&subchannel->connection);
    DL_DELETE(all->first, subchannel);
    free(subchannel);
}

static bool has_gone(const km_subchannel *subchannel, int64_t now) {
    if (subchannel->unlisted_us == KM_NEVER)
        return false;
    return !km_connection_is_ready(&subchannel->connection) || now - subchannel->unlisted_us > UNLISTED_GRACE_US;
}

void km_dialling_maintain(km_subchannels *all, int64_t now_us) {
    bool has_calls = all->calls->call_count > 0;
    if (has_calls)
        km_targets_refresh(all->targets, now_us);

    km_subchannel *subchannel = NULL, *next = NULL;
    DL_FOREACH_SAFE(all->first, subchannel, next) {
        if (has_gone(subchannel, now_us)) {
            km_subchannel_disconnect(subchannel, "its address has gone", now_us);
            remove_subchannel(all, subchannel);
        } else if (km_subchannel_is_connecting(subchannel)) {
            if (now_us - subchannel->dialled_us >= ATTEMPT_SECONDS * KM_US_PER_SECOND) {
                km_status timeout = km_fail(KM_UNAVAILABLE, KM_NOTHING_ANSWERS " within %d s", ATTEMPT_SECONDS);
                km_subchannel_disconnect(subchannel, timeout.message, now_us);
            }
        } else if (has_calls && subchannel->connection.phase == KM_CONNECTION_CLOSED &&
                   subchannel->redial_us <= now_us) {
            dial(subchannel, now_us);
        }
    }
}

int64_t km_dialling_in_progress_since(const km_subchannels *all) {
    int64_t since = all->targets->lookup_began_us;
    for (const km_subchannel *subchannel = all->first; subchannel; subchannel = subchannel->next)
        if (km_subchannel_is_connecting(subchannel))
            since = KM_MIN(since, subchannel->failure.code == KM_OK ? 0 : subchannel->dialled_us);
    return since;
}

static const char *first_failure(const km_subchannels *all) {
    for (const km_subchannel *subchannel = all->first; subchannel; subchannel = subchannel->next)
        if (subchannel->failure.code != KM_OK && !km_connection_is_ready(&subchannel->connection))
            return subchannel->failure.message;
    for (size_t i = 0; i < all->targets->count; i++)
        if (all->targets->items[i].failure.code != KM_OK)
            return all->targets->items[i].failure.message;
    return KM_STILL_CONNECTING;
}

km_status km_dialling_failure(const km_subchannels *all) {
    for (const km_subchannel *subchannel = all->first; subchannel; subchannel = subchannel->next)
        if (subchannel->state.draining || subchannel->timed_out)
            return km_fail(KM_UNAVAILABLE, KM_UNREACHABLE ": the one at %s %s", subchannel->url,
                           subchannel->state.draining ? "is shutting down" : "has stopped answering");
    return km_fail(KM_UNAVAILABLE, KM_UNREACHABLE ": %s", first_failure(all));
}

void km_dialling_close_sockets(km_subchannels *all) {
    for (km_subchannel *subchannel = all->first; subchannel; subchannel = subchannel->next)
        km_transport_close_socket(&subchannel->connection.transport);
}

void km_dialling_remove_all(km_subchannels *all) {
    while (all->first)
        remove_subchannel(all, all->first);
}
