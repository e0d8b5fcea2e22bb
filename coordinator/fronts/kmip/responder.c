#include "coordinator/fronts/kmip/responder.h"

#include <stdlib.h>

#include "common/kmip/ttlv_binary.h"
#include "common/kmip/ttlv_json.h"
#include "coordinator/fronts/kmip/exchange/failures.h"
#include "coordinator/fronts/kmip/operations/operation_table.h"
#include "coordinator/fronts/kmip/response.h"

// Nothing is freed before the response is sent, so this is what bounds a batch of items with small results.
#define MAX_ARENA_BYTES KM_MIB(48)
// Items that end at once nest on the stack, and keep the thread from other connections.
enum { ITEMS_PER_TURN = 32 };

// Of an item whose token has ended. Each write to a role ends its tokens, so the next token can end at once too.
enum { MAX_RETRIES = 3 };

static const char too_large[] = "the response is too large";

typedef struct {
    km_kmip_form form;
    km_span bytes;
    km_kmip_request request;
    km_kmip_response response;
    km_kmip_answer answer;

    // The item that is running.
    size_t index;
    const km_kmip_operation *operation; // NULL if it is not served.
    km_span placeholder_before;
    size_t changes_before;
    bool is_logging_in;
    unsigned retries;
    km_status *denial; // While the front asks whether the client may see the object.
} open_message;

struct km_kmip_responder {
    km_kmip_exchange exchange;
    km_kmip_client *client;
    km_status *client_failure; // Why `client` is NULL.
    km_kmip_send *send;
    void *connection;   // NULL once it has closed.
    open_message *open; // In the arena. NULL between messages.
};

static km_kmip_responder *responder_of(km_sequence *sequence) {
    return KM_CONTAINER(sequence, km_kmip_responder, exchange.sequence);
}

static const km_kmip_item *current_item(const km_kmip_responder *self) {
    return &self->open->request.items[self->open->index];
}

static void take_step(km_kmip_responder *self, km_sequence_step *step) {
    static const km_status succeeded = {.code = KM_OK};
    km_status status = step(&self->exchange.sequence, &succeeded, NULL);
    if (status.code != KM_OK)
        km_kmip_step_failed(&self->exchange.sequence, &status);
}

// ---- The end of a message

static void destroy(km_kmip_responder *self) {
    km_kmip_client_free(&self->client);
    km_caller_free(&self->exchange.sequence.caller);
    free(self->client_failure);
    free(self);
}

static void end_message(km_kmip_responder *self) {
    if (self->connection)
        self->send(self->connection, &self->open->answer);
    self->open = NULL;
    km_sequence_end(&self->exchange.sequence);
    if (!self->connection)
        destroy(self);
}

void km_kmip_responder_close(km_kmip_responder *self) {
    self->connection = NULL;
    if (self->open)
        km_sequence_cancel(&self->exchange.sequence);
    else
        destroy(self);
}

// ---- The size of the response

static km_ttlv *too_large_new(km_kmip_responder *self, const km_kmip_item *item) {
    return km_kmip_failure_new(self->exchange.arena, item, KM_KMIP_RESULT_REASON_RESPONSE_TOO_LARGE, too_large);
}

static bool has_next_item(const km_kmip_responder *self) {
    return self->open->index + 1 < self->open->request.item_count;
}

// An answer must leave room to tell the next item, if that is going to run, that its own is too large.
static size_t room_for_answer(km_kmip_responder *self, bool goes_on) {
    size_t limit = self->open->request.max_response_bytes, taken = self->open->response.bytes;
    if (goes_on)
        taken += km_ttlv_encoded_bytes(too_large_new(self, current_item(self) + 1));
    return limit - KM_MIN(taken, limit);
}

static void end_batch(km_kmip_responder *self) {
    open_message *open = self->open;
    if (open->answer.code != KM_OK && open->request.on_failure == KM_KMIP_BATCH_ERROR_CONTINUATION_OPTION_UNDO)
        km_kmip_response_mark_undone(&open->response);
    end_message(self);
}

static void end_as_too_large(km_kmip_responder *self) {
    km_kmip_response_add(&self->open->response, too_large_new(self, current_item(self)), SIZE_MAX);
    self->open->answer.code = KM_OUT_OF_RANGE;
    end_batch(self);
}

// ---- The start of an item

static void clear_item(km_kmip_responder *self) {
    km_kmip_exchange *exchange = &self->exchange;
    const km_kmip_item *item = current_item(self);
    exchange->operation = item->operation;
    exchange->payload = item->payload;
    exchange->object = NULL;
    exchange->state = NULL;
    exchange->reason = 0;
    exchange->sequence.call.object_fault = KM_OBJECT_FAULT_NONE;
    exchange->sequence.last_method = NULL;
    self->open->operation = km_kmip_operation_find(item->operation);
    self->open->placeholder_before = exchange->placeholder;
    self->open->changes_before = exchange->sequence.changes;
    self->open->denial = NULL;
}

// Undo can be honoured as long as no failure can follow a change.
static bool may_need_undo(const km_kmip_request *request) {
    for (size_t i = 0; i + 1 < request->item_count; i++) {
        const km_kmip_operation *operation = km_kmip_operation_find(request->items[i].operation);
        if (operation && operation->changes)
            return true;
    }
    return false;
}

// These refuse the whole message, so that no item of it runs.
static KM_RESULT check_options(km_kmip_responder *self) {
    const km_kmip_request *request = &self->open->request;
    if (request->has_critical_extension)
        return km_kmip_refuse(&self->exchange, KM_KMIP_RESULT_REASON_FEATURE_NOT_SUPPORTED,
                              KM_KMIP_RESULT_REASON_UNKNOWN_MESSAGE_EXTENSION,
                              km_fail(KM_UNSUPPORTED, "the message has a critical MessageExtension, and Keymill knows "
                                                      "no extensions"));
    if (request->must_be_asynchronous)
        return km_fail(KM_UNSUPPORTED, "Keymill does not answer asynchronously; leave out AsynchronousIndicator");
    if (request->on_failure == KM_KMIP_BATCH_ERROR_CONTINUATION_OPTION_UNDO && self->open->index == 0 &&
        may_need_undo(request))
        return km_fail(KM_UNSUPPORTED, "Keymill cannot undo a change, so with Undo only a batch's last item may make "
                                       "one; use Stop or Continue");
    return KM_SUCCESS;
}

static KM_RESULT refuse_operation(km_kmip_responder *self) {
    const km_kmip_operation *served = self->open->operation;
    uint32_t number = self->exchange.operation;
    const char *name = km_kmip_value_name(KM_TAG_OPERATION, number);
    km_status status = served ? km_fail(KM_UNSUPPORTED, "%s needs KMIP %u.%u or later in the request's header", name,
                                        served->since / 10, served->since % 10)
                              : km_fail(KM_UNSUPPORTED, "Keymill does not support the operation %s",
                                        name ? name : km_arena_printf(self->exchange.arena, "0x%08X", number));
    return km_kmip_refuse(&self->exchange, KM_KMIP_RESULT_REASON_OPERATION_NOT_SUPPORTED,
                          KM_KMIP_RESULT_REASON_OPERATION_NOT_SUPPORTED, status);
}

static KM_RESULT start_item(km_sequence *sequence, const km_status *outcome, const void *response) {
    (void)response;
    KM_TRY(*outcome);
    km_kmip_responder *self = responder_of(sequence);
    self->open->is_logging_in = false;
    clear_item(self);
    KM_TRY(check_options(self));
    if (sequence->arena.used_bytes > MAX_ARENA_BYTES)
        return km_fail(KM_BUSY, "the batch needs too much memory; send fewer items at a time");
    KM_TRY(km_sequence_charge_arena(sequence));

    const km_kmip_operation *operation = self->open->operation;
    if (!operation || operation->since > self->exchange.version)
        return refuse_operation(self);
    // A client that is told of a failure must be able to rely on nothing having changed.
    if (operation->changes && km_kmip_change_answer_bytes(&sequence->arena, current_item(self)) >
                                  room_for_answer(self, has_next_item(self))) {
        end_as_too_large(self);
        return KM_SUCCESS;
    }
    self->exchange.reply = km_ttlv_add_structure(&sequence->arena, NULL, KM_TAG_RESPONSE_PAYLOAD);
    return operation->start(&self->exchange);
}

static KM_RESULT log_in(km_sequence *sequence, const km_status *outcome, const void *response) {
    (void)outcome, (void)response;
    km_kmip_responder *self = responder_of(sequence);
    self->open->is_logging_in = true;
    if (!self->client)
        return *self->client_failure;
    return km_kmip_client_authenticate(self->client, &self->exchange, start_item);
}

// ---- The end of an item

static void end_item(km_kmip_responder *self, km_ttlv *answer, bool may_go_on) {
    open_message *open = self->open;
    bool goes_on = may_go_on && has_next_item(self);
    if (!km_kmip_response_add(&open->response, answer, room_for_answer(self, goes_on))) {
        end_as_too_large(self);
        return;
    }
    if (!goes_on) {
        end_batch(self);
        return;
    }

    open->index++;
    open->retries = 0;
    if (open->index % ITEMS_PER_TURN != 0)
        take_step(self, start_item);
    else if (km_sequence_yield(&self->exchange.sequence, start_item).code != KM_OK)
        km_panic("a yield failed");
}

km_status km_kmip_succeed(km_kmip_exchange *exchange) {
    km_kmip_responder *self = responder_of(&exchange->sequence);
    km_ttlv *answer = km_kmip_success_new(exchange->arena, current_item(self), exchange->reply);
    // The size of a deleted attribute was not known before the change, so the client gets the success without it.
    if (exchange->operation == KM_KMIP_OPERATION_DELETE_ATTRIBUTE &&
        km_ttlv_encoded_bytes(answer) > room_for_answer(self, has_next_item(self)))
        km_kmip_payload_drop(exchange->reply, KM_TAG_ATTRIBUTE);
    end_item(self, answer, true);
    return KM_SUCCESS;
}

static void fail_item(km_kmip_responder *self, const km_status *status) {
    open_message *open = self->open;
    if (open->is_logging_in)
        clear_item(self);
    if (km_kmip_operation_guards_placeholder(self->exchange.operation))
        self->exchange.placeholder = (km_span){0};

    km_kmip_failure failure = km_kmip_failure_of(&self->exchange, status);
    open->answer.code = status->code;
    // Without a login the exchange may still have the scope of an earlier one, so no later item can run.
    bool may_go_on =
        open->request.on_failure == KM_KMIP_BATCH_ERROR_CONTINUATION_OPTION_CONTINUE && !open->is_logging_in;
    end_item(self, km_kmip_failure_new(self->exchange.arena, current_item(self), failure.reason, failure.message),
             may_go_on);
}

// ---- Failures that need more work

static KM_RESULT report_denial(km_sequence *sequence, const km_status *outcome, const void *response) {
    (void)response;
    km_kmip_responder *self = responder_of(sequence);
    if (outcome->code == KM_DENIED || outcome->code == KM_NOT_FOUND)
        return km_kmip_no_such_object(&self->exchange);
    KM_TRY(*outcome);
    return *self->open->denial;
}

static KM_RESULT ask_if_visible(km_sequence *sequence, const km_status *outcome, const void *response) {
    (void)outcome, (void)response;
    km_kmip_exchange *exchange = km_kmip_exchange_of(sequence);
    if (sequence->last_method->id == KM_METHOD_DESCRIBE_OBJECT)
        return km_kmip_no_such_object(exchange);
    Pb__DescribeObjectRequest request = PB__DESCRIBE_OBJECT_REQUEST__INIT;
    request.key = (char *)exchange->object;
    return km_sequence_call(sequence, KM_METHOD_DESCRIBE_OBJECT, &request, (km_span){0}, report_denial);
}

static bool can_retry(km_kmip_responder *self, const km_status *status) {
    const open_message *open = self->open;
    return status->code == KM_UNAUTHENTICATED && !open->is_logging_in && open->retries < MAX_RETRIES &&
           km_kmip_client_token_ended(self->client, &self->exchange, open->changes_before);
}

void km_kmip_step_failed(km_sequence *sequence, const km_status *status) {
    km_kmip_responder *self = responder_of(sequence);
    open_message *open = self->open;
    if (!self->connection) {
        end_message(self);
    } else if (can_retry(self, status)) {
        open->retries++;
        self->exchange.placeholder = open->placeholder_before;
        take_step(self, log_in);
    } else if (!open->is_logging_in && !open->denial && km_kmip_is_denied_on_object(&self->exchange, status)) {
        open->denial = memcpy(KM_ARENA_NEW(&sequence->arena, km_status, 1), status, sizeof *status);
        take_step(self, ask_if_visible);
    } else {
        fail_item(self, status);
    }
}

// ---- The start of a message

static KM_RESULT read_request(km_kmip_responder *self) {
    open_message *open = self->open;
    km_arena *arena = self->exchange.arena;
    km_ttlv *decoded = NULL;
    uint32_t operation = 0;
    KM_TRY(km_sequence_charge_arena(&self->exchange.sequence));
    KM_TRY(open->form == KM_KMIP_BINARY ? km_ttlv_decode(open->bytes, arena, &decoded)
                                        : km_ttlv_decode_json(open->bytes, arena, &decoded, &operation));
    KM_TRY(km_sequence_charge_arena(&self->exchange.sequence));

    open->answer.had_header = decoded->tag == KM_TAG_REQUEST_MESSAGE;
    if (!operation || open->form != KM_KMIP_JSON_OR_PAYLOAD)
        return km_kmip_request_read(decoded, arena, &open->request);
    KM_TRY(km_ttlv_check_type(decoded, KM_TTLV_STRUCTURE));
    open->request = km_kmip_request_of_payload(operation, decoded, arena);
    return KM_SUCCESS;
}

static void refuse_message(km_kmip_responder *self, const km_status *status) {
    open_message *open = self->open;
    unsigned version = open->request.version;
    if (!version)
        version = open->form == KM_KMIP_BINARY ? km_kmip_request_guess_version(open->bytes) : km_kmip_versions[0];
    open->answer.message = km_kmip_refusal_new(self->exchange.arena, version, status);
    open->answer.code = status->code;
    end_message(self);
}

void km_kmip_responder_take(km_kmip_responder *self, km_kmip_form form, km_span request) {
    self->open = KM_ARENA_NEW(self->exchange.arena, open_message, 1);
    self->open->form = form;
    self->open->bytes = km_arena_copy(self->exchange.arena, request);
}

void km_kmip_responder_run(km_kmip_responder *self) {
    open_message *open = self->open;
    km_status status = read_request(self);
    if (status.code != KM_OK) {
        refuse_message(self, &status);
        return;
    }

    self->exchange.version = open->request.version;
    self->exchange.placeholder = (km_span){0};
    open->response = km_kmip_response_new(self->exchange.arena, open->request.version);
    open->answer.message = open->response.message;
    take_step(self, log_in);
}

km_kmip_responder *km_kmip_responder_new(km_kmip_context *context, const X509 *certificate, const char *address,
                                         km_kmip_send *send, void *connection) {
    km_kmip_responder *self = KM_NEW(km_kmip_responder);
    self->exchange.sequence.context = &context->sequences;
    self->exchange.arena = &self->exchange.sequence.arena;
    self->send = send;
    self->connection = connection;
    km_status status = km_kmip_client_new(context->sessions, certificate, address, &self->client);
    if (status.code != KM_OK) {
        self->client_failure = KM_NEW(km_status);
        *self->client_failure = km_status_as(KM_UNAUTHENTICATED, status);
    }
    return self;
}
