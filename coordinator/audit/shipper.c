// The thread "km-ship" does all the work. The loop's thread reads the atomic fields, and posts `must_stop`.
#include "coordinator/audit/shipper.h"

#include "common/base/log.h"
#include "common/base/thread.h"
#include "common/formats/json.h"
#include "coordinator/audit/line_output.h"
#include "store/audit.h"
#include "store/audit_shipping.h"

// A slow reader gets only a part of a batch, so that the lease does not run out.
enum { POLL_MS = 500, SEND_SECONDS = KM_SHIPPING_LEASE_SECONDS / 4, CLOSE_MS = 1000 };

struct km_shipper {
    km_database *database;
    const char *coordinator_id;
    km_line_output *output;
    km_store *store;
    sem_t must_stop, has_stopped;
    _Atomic uint64_t shipped;
    _Atomic int64_t unshipped;
    _Atomic int64_t round_began_us; // 0 between rounds.
    atomic_bool failing;
};

// Keymill stores no longer text. The bound keeps a row that was planted in the database from outgrowing a datagram,
// which would stop the shipping there.
static void put_field(km_buffer *line, const char *name, const char *text) {
    km_json_put_string(line, name, (km_span){(const uint8_t *)text, strnlen(text, KM_AUDIT_MAX_FIELD_BYTES)});
}

// A record that fails authentication goes out too, and is marked: the collector has no key to check it with.
static void append_line(const char *cluster_id, const Pb__AuditRecord *record, bool authentic, km_buffer *out) {
    km_json_begin_object(out, NULL);
    km_json_put_text(out, "log", "audit");
    km_json_put_uint(out, "version", KM_SHIPPED_LINE_VERSION);
    put_field(out, "cluster", cluster_id);
    km_json_put_uint(out, "sequence", record->sequence);
    km_json_put_int(out, "time_us", record->time_us);
    put_field(out, "namespace", record->namespace_);
    put_field(out, "principal", record->principal);
    put_field(out, "accessor", record->accessor);
    put_field(out, "address", record->address);
    put_field(out, "operation", record->operation);
    put_field(out, "subject", record->subject);
    put_field(out, "outcome", record->outcome);
    put_field(out, "detail", record->detail);
    put_field(out, "mac", record->mac);
    if (!authentic)
        km_json_put_bool(out, "fails_authentication", true);
    km_json_end_object(out);
    km_buffer_append_byte(out, '\n');
}

// *sent counts the records that went out, also after a failure.
static KM_RESULT send_batch(km_shipper *shipper, const km_shipping_batch *batch, size_t *sent) {
    KM_AUTO(km_buffer) lines = {0};
    for (size_t i = 0; i < batch->count; i++)
        append_line(batch->cluster_id, batch->records[i], batch->authentic[i], &lines);

    km_span unsent = km_buffer_span(&lines);
    km_status status = KM_SUCCESS;
    int64_t deadline_us = km_now_us() + SEND_SECONDS * KM_US_PER_SECOND;
    while (unsent.len > 0 && status.code == KM_OK && km_now_us() < deadline_us)
        status = km_line_output_send(shipper->output, &unsent);

    for (*sent = batch->count; unsent.len > 0; --*sent)
        km_span_split(&unsent, '\n');
    return status;
}

static void report_forgery(const km_shipping_batch *batch) {
    for (size_t i = 0; i < batch->count; i++) {
        if (!batch->authentic[i]) {
            km_log(KM_LOG_ERROR,
                   "an audit record that is being shipped fails authentication; run 'kmsctl audit verify'", "first",
                   KM_LOG_NUMBER(batch->records[i]->sequence));
            return;
        }
    }
}

static KM_RESULT ship_batch(km_shipper *shipper, size_t *sent) {
    int64_t unshipped = 0;
    KM_TRY(km_store_count_unshipped_audit(shipper->store, &unshipped));
    shipper->unshipped = unshipped;
    // A coordinator whose reader has failed leaves the lease to the others.
    KM_TRY(km_line_output_wait(shipper->output));
    if (unshipped == 0)
        return KM_SUCCESS;

    KM_AUTO(km_arena) arena = {0};
    km_shipping_batch batch;
    km_cluster_keys_give(&shipper->database->keys, shipper->store);
    KM_TRY(km_store_lease_audit_batch(shipper->store, shipper->coordinator_id, &arena, &batch));
    if (batch.count == 0)
        return KM_SUCCESS;
    if (batch.records[0]->sequence > (uint64_t)batch.after + 1)
        km_log(KM_LOG_WARNING, "audit records left the database before they were shipped", "first",
               KM_LOG_NUMBER(batch.after + 1), "last", KM_LOG_NUMBER(batch.records[0]->sequence - 1));
    report_forgery(&batch);

    km_status status = send_batch(shipper, &batch, sent);
    shipper->shipped += *sent;
    KM_TRY(km_store_finish_audit_batch(shipper->store, shipper->coordinator_id, &batch, *sent));
    return status;
}

// Returns whether more records may be waiting.
static bool run_round(km_shipper *shipper) {
    size_t sent = 0;
    shipper->round_began_us = km_now_us();
    km_status status = ship_batch(shipper, &sent);
    shipper->round_began_us = 0;

    // Until a worker has joined, the schema may still be on its way, and the watcher reports what is wrong.
    bool failing = status.code != KM_OK && atomic_load(&shipper->database->has_keys);
    if (failing && !shipper->failing)
        km_log(KM_LOG_ERROR, "cannot ship the audit log; its records wait in the database", "cause", status.message);
    else if (!failing && shipper->failing)
        km_log(KM_LOG_INFO, "the audit log is shipped again");
    shipper->failing = failing;
    return status.code == KM_OK && sent == KM_SHIPPING_BATCH_RECORDS;
}

static bool wait_for(sem_t *semaphore, int64_t ms) {
    return km_thread_wait_for_post(semaphore, km_now_us() + ms * KM_US_PER_MS);
}

static void *serve(void *context) {
    km_shipper *shipper = context;
    bool more = true;
    while (!wait_for(&shipper->must_stop, more ? 0 : POLL_MS))
        more = run_round(shipper);
    run_round(shipper);
    sem_post(&shipper->has_stopped);
    return NULL;
}

km_status km_shipper_start(km_database *database, const km_options *options, const char *coordinator_id,
                           km_shipper **out) {
    const char *destination = km_options_text(options, "audit-log-to");
    if (!destination)
        return KM_SUCCESS;

    km_shipper *shipper = KM_NEW(km_shipper);
    *out = shipper;
    shipper->database = database;
    shipper->coordinator_id = coordinator_id;
    shipper->output = km_line_output_new(options, destination, "keymill-audit");
    shipper->store = km_store_open_in_pool(database->connections, false);
    sem_init(&shipper->must_stop, 0, 0);
    sem_init(&shipper->has_stopped, 0, 0);

    pthread_t thread;
    KM_TRY(km_thread_start("km-ship", serve, shipper, &thread));
    pthread_detach(thread);
    return KM_SUCCESS;
}

km_shipper_state km_shipper_describe(const km_shipper *shipper) {
    if (!shipper)
        return (km_shipper_state){0};
    int64_t began_us = shipper->round_began_us;
    bool stuck = began_us && km_now_us() - began_us > KM_SHIPPING_LEASE_SECONDS * KM_US_PER_SECOND;
    return (km_shipper_state){
        .shipped = shipper->shipped, .unshipped = shipper->unshipped, .failing = shipper->failing || stuck};
}

void km_shipper_close(km_shipper *shipper) {
    sem_post(&shipper->must_stop);
    wait_for(&shipper->has_stopped, CLOSE_MS);
}
