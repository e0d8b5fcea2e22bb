// Plays a request to the KMIP front's message layer and operations. The first three bytes choose its form, how every
// call to the pipeline fails, and whether the client leaves. The logins and the pipeline are replaced by the functions
// below, which keep the linker from taking the real ones.
#include "common/kmip/ttlv_binary.h"
#include "common/kmip/ttlv_json.h"
#include "coordinator/fronts/kmip/responder.h"

enum { FORM_BITS = 3, LEAVES = 4, OPTION_BYTES = 3 };

static km_call *in_flight;

void km_submitter_submit(km_submitter *submitter, km_call *call) {
    (void)submitter;
    if (in_flight)
        km_panic("a connection has two calls in flight");
    in_flight = call;
}

void km_submitter_submit_in_burst(km_submitter *submitter, km_call *call, int64_t now_us) {
    (void)now_us;
    km_submitter_submit(submitter, call);
}

void km_submitter_end_burst(km_submitter *submitter) {
    (void)submitter;
}

void km_submitter_cancel(km_call *call) {
    (void)call;
}

void km_submitter_query_state(km_submitter *submitter, km_state_query *query) {
    (void)submitter;
    query->answered(query);
}

int64_t km_submitter_time(const km_submitter *submitter) {
    (void)submitter;
    return 0;
}

km_status km_kmip_client_new(km_kmip_sessions *sessions, const X509 *certificate, const char *address,
                             km_kmip_client **out) {
    (void)sessions, (void)certificate;
    *out = (km_kmip_client *)address;
    return KM_SUCCESS;
}

void km_kmip_client_free(km_kmip_client **client) {
    *client = NULL;
}

km_status km_kmip_client_authenticate(km_kmip_client *client, km_kmip_exchange *exchange, km_sequence_step *next) {
    (void)client;
    exchange->scope = "fuzz";
    return next(&exchange->sequence, &(km_status){.code = KM_OK}, NULL);
}

bool km_kmip_client_token_ended(km_kmip_client *client, const km_kmip_exchange *exchange, size_t changes_before_item) {
    (void)client;
    return exchange->sequence.changes == changes_before_item;
}

static void check_item(const km_ttlv *item, bool is_version_1) {
    const km_ttlv *reason = km_ttlv_find(item, KM_TAG_RESULT_REASON);
    if (km_ttlv_find(item, KM_TAG_RESULT_STATUS)->number != KM_KMIP_RESULT_STATUS_OPERATION_FAILED)
        return;
    if (!km_kmip_value_name(KM_TAG_RESULT_REASON, (uint32_t)reason->number) ||
        km_ttlv_find(item, KM_TAG_RESULT_MESSAGE)->bytes.len == 0)
        km_panic("a failure lacks its reason or its message");
    if (is_version_1 && reason->number > KM_KMIP_RESULT_REASON_OBJECT_ALREADY_EXISTS &&
        reason->number != KM_KMIP_RESULT_REASON_GENERAL_FAILURE)
        km_panic("a reason is newer than the request");
}

static void check_answer(void *answers, const km_kmip_answer *answer) {
    ++*(int *)answers;
    KM_AUTO(km_buffer) encoded = {0};
    km_ttlv_encode(answer->message, &encoded);
    km_ttlv_encode_json(answer->message, NULL, &encoded);

    const km_ttlv *header = answer->message->first;
    int64_t count = 0;
    for (const km_ttlv *item = header->next; item; item = item->next, count++)
        check_item(item, header->first->first->number == 1);
    if (count == 0 || count != km_ttlv_find(header, KM_TAG_BATCH_COUNT)->number)
        km_panic("the response has the wrong BatchCount");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < OPTION_BYTES)
        return 0;
    static struct event_base *base;
    base = base ? base : event_base_new();
    atomic_size_t charged_bytes = 0;
    km_kmip_context context = {.sequences = {.base = base,
                                             .charged_bytes = &charged_bytes,
                                             .max_charged_bytes = KM_MIB(256),
                                             .failed = km_kmip_step_failed}};
    const km_status failure = km_fail(KM_CANCELLED + data[1] % KM_UNAUTHENTICATED, "the call failed");

    int answers = 0;
    km_kmip_responder *responder = km_kmip_responder_new(&context, NULL, "address", check_answer, &answers);
    km_kmip_responder_take(responder, KM_MIN(data[0] & FORM_BITS, KM_KMIP_JSON_OR_PAYLOAD),
                           km_span_from((km_span){data, size}, OPTION_BYTES));
    km_kmip_responder_run(responder);
    bool leaves = data[0] & LEAVES;
    if (leaves)
        km_kmip_responder_close(responder);

    // The loop gives 1 once nothing has yielded to it.
    while (in_flight || event_base_loop(base, EVLOOP_NONBLOCK) == 0 || in_flight) {
        km_call *call = in_flight;
        in_flight = NULL;
        if (call) {
            call->object_fault = data[2] % (KM_OBJECT_FAULT_DECRYPTION + 1);
            call->done(call, &failure, (km_span){0});
        }
    }

    if (!leaves)
        km_kmip_responder_close(responder);
    if (answers > 1 || (answers == 0 && !leaves) || charged_bytes != 0)
        km_panic("a request was not answered once, or its memory is still counted");
    km_buffer_free(&context.sequences.scratch);
    return 0;
}
