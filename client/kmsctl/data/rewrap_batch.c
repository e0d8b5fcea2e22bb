#include "client/kmsctl/data/rewrap_batch.h"

#include "client/kmsctl/cli/output.h"
#include "common/crypto/envelope.h"

static void count_version(km_version_counts *counts, uint32_t version) {
    size_t at = 0;
    while (at < counts->listed && counts->oldest[at].version < version)
        at++;
    if (at == KM_LISTED_VERSIONS) {
        counts->under_later_versions++;
        return;
    }

    if (at == counts->listed || counts->oldest[at].version != version) {
        if (counts->listed == KM_LISTED_VERSIONS) { // The newest version that is listed makes room.
            counts->listed--;
            counts->under_later_versions += counts->oldest[counts->listed].count;
        }
        memmove(counts->oldest + at + 1, counts->oldest + at, (counts->listed - at) * sizeof *counts->oldest);
        counts->listed++;
        counts->oldest[at].version = version;
        counts->oldest[at].count = 0;
    }
    counts->oldest[at].count++;
}

static void say_counts(const char *title, const km_version_counts *counts) {
    KM_AUTO(km_buffer) text = {0};
    for (size_t i = 0; i < counts->listed; i++)
        km_buffer_printf(&text, "%s%zu at version %u", i > 0 ? ", " : "", counts->oldest[i].count,
                         counts->oldest[i].version);
    if (counts->under_later_versions > 0)
        km_buffer_printf(&text, ", %zu at later versions", counts->under_later_versions);
    km_cli_say("%s: %s.", title, counts->listed > 0 ? km_buffer_text(&text) : "nothing");
}

void km_rewrap_batch_report(const km_rewrap_batch *batch) {
    say_counts("Read", &batch->read);
    say_counts("Wrote", &batch->written);
    if (batch->failed.listed > 0)
        say_counts("Not rewrapped", &batch->failed);
}

void km_rewrap_batch_start(km_rewrap_batch *batch, km_cli *cli, const km_request *common) {
    *batch = (km_rewrap_batch){.target = common->key_version};
    if (batch->target)
        return;
    // This is answered from the database, never from a cache. If it fails, the first rewraps find the target, or else
    // report the same cause on their own lines.
    Pb__DescribeKeyRequest request = PB__DESCRIBE_KEY_REQUEST__INIT;
    request.key = common->key;
    Pb__DescribeKeyResponse *response = NULL;
    if (km_backoff_call(cli, KM_METHOD_DESCRIBE_KEY, &request, &response).code == KM_OK)
        batch->target = response->key->primary_version;
}

// `version` is what a coordinator's cache took for the primary one. A coordinator that is asked for a version which it
// has not cached reads the key from the database, so only a refusal of the next version shows that there is no newer.
static KM_RESULT find_newest(km_client *client, km_request request, uint32_t version, uint32_t *out) {
    for (; version < UINT32_MAX; version++) {
        KM_AUTO(km_reply) reply = {0};
        request.key_version = version + 1;
        km_status status = km_backoff_run_one(client, &request, &reply);
        if (status.code == KM_PRECONDITION)
            break;
        if (status.code != KM_OK)
            return km_fail(status.code, "cannot confirm that version %u is the newest (--key-version skips this): %s",
                           version, status.message);
    }
    *out = version;
    return KM_SUCCESS;
}

static void run_at_target(const km_rewrap_batch *batch, km_backoff *backoff, km_request *requests, size_t count,
                          km_reply *replies) {
    for (size_t i = 0; i < count; i++) {
        requests[i].key_version = batch->target;
        replies[i] = (km_reply){.status = batch->unconfirmed};
    }
    if (batch->unconfirmed.code == KM_OK)
        km_backoff_run(backoff, requests, count, replies);
}

// Learns the target from the first rewrap that worked. Returns false if the requests have to be run again.
static bool confirm_target(km_rewrap_batch *batch, km_client *client, const km_request *requests, size_t count,
                           const km_reply *replies) {
    for (size_t i = 0; i < count; i++) {
        if (replies[i].status.code != KM_OK)
            continue;
        if (!batch->target)
            batch->unconfirmed = find_newest(client, requests[i], replies[i].key_version, &batch->target);
        if (replies[i].key_version != batch->target)
            return false;
    }
    return true;
}

void km_rewrap_batch_run(km_rewrap_batch *batch, km_backoff *backoff, km_request *requests, size_t count,
                         km_reply *replies) {
    run_at_target(batch, backoff, requests, count, replies);
    if (!confirm_target(batch, backoff->client, requests, count, replies)) {
        for (size_t i = 0; i < count; i++)
            km_reply_free(&replies[i]);
        run_at_target(batch, backoff, requests, count, replies);
    }

    for (size_t i = 0; i < count; i++) {
        uint32_t version = 0;
        km_span body;
        if (km_envelope_open(requests[i].input, "ciphertext", &version, &body).code != KM_OK)
            continue;
        count_version(&batch->read, version);
        if (replies[i].status.code == KM_OK)
            count_version(&batch->written, replies[i].key_version);
        else
            count_version(&batch->failed, version);
    }
}
