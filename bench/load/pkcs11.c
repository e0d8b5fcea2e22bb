// Signing threads share only the recorder and a counter, which need no lock.
#include "bench/load/pkcs11.h"

#include "bench/process/interrupt.h"
#include "common/base/thread.h"
#include "common/crypto/envelope.h"
#include "common/system/process.h"

typedef struct {
    const km_workload *workload;
    const km_key_type *type;
    km_recorder recorder;
    int64_t end_ns;
    atomic_size_t being_timed; // Signing threads.
} run;

static KM_RESULT begin(const km_workload *workload, int64_t duration_us, km_load_result *result, run *out) {
    out->workload = workload;
    KM_TRY(km_key_type_find(km_span_of(workload->spec.op->key_type), &out->type));
    km_recorder_start(&out->recorder, duration_us, workload->spec.payload_bytes, result);
    out->end_ns = out->recorder.start_ns + duration_us * 1000;
    return KM_SUCCESS;
}

static bool goes_on(const run *load) {
    return km_now_ns() < load->end_ns && !km_interrupted();
}

// The workload checks envelopes. Only a signature that is kept for that check is turned into one, which takes time.
static void record(run *load, km_status status, int64_t sent_ns, const km_load_case *sent, km_span signature) {
    km_recorder *recorder = &load->recorder;
    int64_t now_ns = km_now_ns();
    if (status.code != KM_OK) {
        km_recorder_errors(recorder, 1, &status);
        return;
    }

    KM_AUTO(km_buffer) envelope = {0};
    if (km_recorder_wants_sample(recorder, now_ns)) {
        km_envelope_put_header(&envelope, 1);
        if (km_pkcs11_encode_signature(load->type, signature, &envelope).code != KM_OK) {
            km_recorder_wrong_reply(recorder);
            return;
        }
    }
    km_recorder_reply(recorder, sent_ns, now_ns, sent, km_buffer_span(&envelope));
}

typedef struct {
    run *load;
    const km_pkcs11_token *token;
    CK_SESSION_HANDLE session;
    CK_OBJECT_HANDLE key;
    size_t first_case;
    uint64_t calls; // That were timed, and how long they took together.
    double seconds;
    pthread_t thread;
} signer;

static KM_RESULT sign(const signer *self, const km_load_case *sent, km_buffer *signature) {
    km_buffer_truncate(signature, 0);
    return km_pkcs11_sign(self->token, self->session, self->key, self->load->type, sent->plaintext, signature);
}

static void *run_signer(void *argument) {
    signer *self = argument;
    run *load = self->load;
    const km_workload *workload = load->workload;
    KM_AUTO(km_buffer) signature = {0};
    do {
        const km_load_case *sent = &workload->cases[(self->first_case + self->calls++) % workload->case_count];
        int64_t sent_ns = km_now_ns();
        km_status status = sign(self, sent, &signature);
        record(load, status, sent_ns, sent, km_buffer_span(&signature));
    } while (goes_on(load));
    self->seconds = (double)(km_now_ns() - load->recorder.start_ns) / 1e9;

    // It goes on signing, so that the threads that are still being timed compete with the same load to the end.
    load->being_timed--;
    while (load->being_timed > 0 && sign(self, workload->cases, &signature).code == KM_OK)
        continue;
    return NULL;
}

typedef struct {
    signer items[KM_MAX_PKCS11_THREADS];
    size_t count; // Of those that have a session.
} signers;

static void signers_free(signers *all) {
    for (size_t i = 0; i < all->count; i++)
        all->items[i].token->calls->C_CloseSession(all->items[i].session);
}

// A card takes so long that threads end a round at very different times. So each thread is timed to its own last reply,
// and the round counts as long as all the calls take at the sum of the threads' rates.
static double seconds_at_joint_rate(const signers *all) {
    double calls = 0, rate = 0;
    for (size_t i = 0; i < all->count; i++) {
        calls += (double)all->items[i].calls;
        rate += (double)all->items[i].calls / all->items[i].seconds;
    }
    return calls / rate;
}

km_status km_pkcs11_run_signers(const km_pkcs11_token *token, CK_OBJECT_HANDLE key, const km_workload *workload,
                                size_t threads, int64_t duration_us, km_load_result *result) {
    if (threads > KM_MAX_PKCS11_THREADS)
        return km_fail(KM_INVALID, "at most %d threads sign through a PKCS#11 module", KM_MAX_PKCS11_THREADS);
    run load;
    KM_AUTO(signers) all = {0};
    for (; all.count < threads; all.count++) {
        signer *one = &all.items[all.count];
        *one = (signer){.load = &load, .token = token, .key = key, .first_case = all.count};
        KM_TRY(km_pkcs11_open_session(token, &one->session));
    }

    KM_TRY(begin(workload, duration_us, result, &load));
    km_status status = KM_SUCCESS;
    size_t started = 0;
    load.being_timed = threads;
    while (started < threads && status.code == KM_OK) {
        status = km_thread_start("signer", run_signer, &all.items[started], &all.items[started].thread);
        started += status.code == KM_OK;
    }
    load.being_timed -= threads - started;
    while (started > 0)
        pthread_join(all.items[--started].thread, NULL);
    km_recorder_finish(&load.recorder, workload);
    KM_TRY(status);
    result->seconds = seconds_at_joint_rate(&all);
    return KM_SUCCESS;
}

static KM_RESULT open_and_sign(const run *load, CK_FUNCTION_LIST *calls, km_span pin, const km_load_case *sent,
                               km_pkcs11_token *token, km_buffer *signature) {
    CK_OBJECT_HANDLE key = 0;
    KM_TRY(km_pkcs11_token_open(calls, pin, token));
    KM_TRY(km_pkcs11_find_by_label(token, sent->request.key, &key));
    return km_pkcs11_sign(token, token->session, key, load->type, sent->plaintext, signature);
}

km_status km_pkcs11_run_openings(CK_FUNCTION_LIST *calls, km_span pin, const km_workload *workload, int64_t duration_us,
                                 km_load_result *result) {
    run load;
    KM_TRY(begin(workload, duration_us, result, &load));
    do {
        uint32_t draw = 0;
        km_random((uint8_t *)&draw, sizeof draw);
        const km_load_case *sent = &workload->cases[draw % workload->case_count];
        KM_AUTO(km_buffer) signature = {0};
        KM_AUTO(km_pkcs11_token) token = {0};
        int64_t sent_ns = km_now_ns();
        km_status status = open_and_sign(&load, calls, pin, sent, &token, &signature);
        record(&load, status, sent_ns, sent, km_buffer_span(&signature));
    } while (goes_on(&load));
    km_recorder_finish(&load.recorder, workload);
    return KM_SUCCESS;
}
