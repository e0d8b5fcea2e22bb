#include "coordinator/fronts/kmip/sessions.h"

#include <uthash.h>
#include <utlist.h>

#include "common/base/clock.h"
#include "common/net/tls/certificate.h"
#include "common/objects/object_name.h"

// Sessions that no connection uses. The limit on connections bounds the others.
enum { MAX_UNUSED_SESSIONS = 4096 };
// For this long after a login has failed, its failure is the answer.
enum { REFUSED_PAUSE_MS = 1000, FAILED_PAUSE_MS = 100, RENEWAL_PAUSE_MS = 5000 };

// What a login gives.
typedef struct {
    km_secret token;
    char scope[KM_MAX_SCOPE_BYTES + 1];
    bool forbid_export;
    int64_t renew_us, end_us; // By km_now_us.
} login_result;

// One certificate's.
typedef struct session {
    km_certificate_identity certificate;
    km_kmip_sessions *owner;
    unsigned references; // One for each client, and one while it logs in.

    login_result current;
    uint64_t generation; // Counts the tokens that it has had.
    km_status failure;   // Of the last login.
    int64_t next_login_us;

    bool is_logging_in;
    int64_t login_start_us;
    login_result coming;
    km_caller *caller;
    km_call call;
    km_kmip_client *waiting;

    UT_hash_handle hh;
    struct session *prev, *next; // While it is unused.
} session;

struct km_kmip_sessions {
    km_submitter *submitter;
    session *by_certificate;
    session *unused; // The oldest is first.
    size_t unused_count;
};

struct km_kmip_client {
    session *session;
    char *address;
    km_kmip_exchange *exchange;
    uint64_t generation; // Of the token that the exchange has.
    // The exchange's, which must last for its message whatever the session does meanwhile.
    char scope[KM_MAX_SCOPE_BYTES + 1];
    km_kmip_client *prev, *next; // While it waits for a login.
};

// ---- The table of sessions

static void remove_unused(session *self) {
    DL_DELETE(self->owner->unused, self);
    self->owner->unused_count--;
}

static void delete_oldest_unused(km_kmip_sessions *sessions) {
    session *oldest = sessions->unused;
    remove_unused(oldest);
    HASH_DEL(sessions->by_certificate, oldest); // NOLINT(clang-analyzer-core.NullDereference): the table holds it.
    km_secret_free(&oldest->current.token);
    free(oldest);
}

static session *hold_session(km_kmip_sessions *sessions, const km_certificate_identity *certificate) {
    session *self = NULL;
    HASH_FIND(hh, sessions->by_certificate, certificate, sizeof *certificate, self);
    if (!self) {
        self = KM_NEW(session);
        self->certificate = *certificate;
        self->owner = sessions;
        HASH_ADD(hh, sessions->by_certificate, certificate, sizeof *certificate, self);
    } else if (self->references == 0) {
        remove_unused(self);
    }
    self->references++;
    return self;
}

static void drop_session(session *self) {
    km_kmip_sessions *sessions = self->owner;
    self->references--;
    if (self->references > 0)
        return;
    DL_APPEND(sessions->unused, self);
    sessions->unused_count++;
    if (sessions->unused_count > MAX_UNUSED_SESSIONS)
        delete_oldest_unused(sessions);
}

km_kmip_sessions *km_kmip_sessions_new(km_submitter *submitter) {
    km_kmip_sessions *sessions = KM_NEW(km_kmip_sessions);
    sessions->submitter = submitter;
    return sessions;
}

void km_kmip_sessions_free(km_kmip_sessions **sessions) {
    while (*sessions && (*sessions)->unused)
        delete_oldest_unused(*sessions);
    free(*sessions);
    *sessions = NULL;
}

// ---- Logging in

static void give_token(km_kmip_client *client) {
    const session *self = client->session;
    if (client->generation != self->generation) {
        km_credentials credentials = {
            .token = km_secret_span(&self->current.token), .address = client->address, .identity = ""};
        km_caller_update(&client->exchange->sequence.caller, &credentials);
        memcpy(client->scope, self->current.scope, sizeof client->scope);
        client->generation = self->generation;
    }
    client->exchange->scope = client->scope;
    client->exchange->forbid_export = self->current.forbid_export;
}

// The cause may name other tenants' roles, so only the audit log gets it.
static KM_RESULT refusal_of(const session *self) {
    const km_certificate_identity *certificate = &self->certificate;
    const char *name = *certificate->names ? certificate->names : certificate->common_name;
    return km_fail(KM_UNAUTHENTICATED,
                   "the certificate '%.100s' is revoked, or is not bound to exactly one role; the audit log says which",
                   *name ? name : certificate->fingerprint);
}

static void end_login(session *self, km_status outcome) {
    int64_t now_us = km_now_us();
    if (outcome.code == KM_OK) {
        km_secret_free(&self->current.token);
        self->current = self->coming;
        self->coming = (login_result){0};
        self->generation++;
    } else {
        bool is_refused = outcome.code == KM_DENIED;
        outcome = is_refused ? refusal_of(self) : outcome;
        self->failure = outcome;
        self->next_login_us = now_us + (is_refused ? REFUSED_PAUSE_MS : FAILED_PAUSE_MS) * KM_US_PER_MS;
        // The present token outlasts a database that is out of reach, but not a refusal.
        self->current.end_us = is_refused ? 0 : self->current.end_us;
        self->current.renew_us = KM_MIN(now_us + RENEWAL_PAUSE_MS * KM_US_PER_MS, self->current.end_us);
    }
    km_caller_free(&self->caller);
    self->is_logging_in = false;

    // A client that goes on may start the next login, and wait for that.
    km_kmip_client *waiting = self->waiting;
    self->waiting = NULL;
    while (waiting) {
        km_kmip_client *client = waiting;
        DL_DELETE(waiting, client);
        if (outcome.code == KM_OK)
            give_token(client);
        km_sequence_resume(&client->exchange->sequence, &outcome);
    }
    drop_session(self);
}

// Both of a session's requests are empty.
static void submit(session *self, km_method_id method, const km_credentials *credentials, km_call_done *done) {
    km_caller_update(&self->caller, credentials);
    self->call = (km_call){.method = &km_methods[method], .caller = self->caller, .done = done};
    km_submitter_submit(self->owner->submitter, &self->call);
}

static KM_RESULT read_login(session *self, km_span encoded) {
    KM_AUTO(km_arena) arena = {0};
    Pb__LoginResponse *response = NULL;
    KM_TRY(km_unpack(&pb__login_response__descriptor, encoded, &arena, &response));

    // A token's lifetime counts from the start of the second in which it was made.
    int64_t lifetime_us = ((int64_t)response->token->ttl_seconds - 1) * 1000 * KM_US_PER_MS;
    self->coming = (login_result){.token = km_secret_copy(km_span_of(response->secret)),
                                  .forbid_export = response->kmip->forbid_export,
                                  .renew_us = self->login_start_us + lifetime_us / 2,
                                  .end_us = self->login_start_us + lifetime_us};
    (void)snprintf(self->coming.scope, sizeof self->coming.scope, "%s", response->kmip->scope);
    return KM_SUCCESS;
}

static void on_token_cached(km_call *call, const km_status *status, km_span response) {
    (void)status, (void)response;
    end_login(KM_CONTAINER(call, session, call), KM_SUCCESS);
}

static void on_login(km_call *call, const km_status *status, km_span response) {
    session *self = KM_CONTAINER(call, session, call);
    km_status outcome = status->code == KM_OK ? read_login(self, response) : *status;
    if (outcome.code != KM_OK || self->waiting) {
        end_login(self, outcome);
        return;
    }
    // No message is about to use the new token. Unless the pipeline has it cached before it replaces the old one, the
    // next message would need the database.
    km_credentials credentials = {.token = km_secret_span(&self->coming.token), .address = "", .identity = ""};
    submit(self, KM_METHOD_DESCRIBE_SELF, &credentials, on_token_cached);
}

// The login may end before this returns.
static void start_login(session *self, const char *address, int64_t now_us) {
    if (self->is_logging_in)
        return;
    self->is_logging_in = true;
    self->login_start_us = now_us;
    self->references++;
    km_credentials credentials = {.address = address, .identity = "", .kmip_certificate = &self->certificate};
    submit(self, KM_METHOD_LOGIN, &credentials, on_login);
}

// ---- Clients

km_status km_kmip_client_new(km_kmip_sessions *sessions, const X509 *certificate, const char *address,
                             km_kmip_client **out) {
    if (!certificate)
        return km_fail(KM_UNAUTHENTICATED, "a KMIP client needs a certificate");
    km_certificate_identity identity;
    KM_TRY(km_certificate_identify(certificate, &identity));
    km_kmip_client *client = KM_NEW(km_kmip_client);
    client->session = hold_session(sessions, &identity);
    client->address = km_text_copy(km_span_of(address));
    *out = client;
    return KM_SUCCESS;
}

void km_kmip_client_free(km_kmip_client **client) {
    if (!*client)
        return;
    drop_session((*client)->session);
    free((*client)->address);
    free(*client);
    *client = NULL;
}

km_status km_kmip_client_authenticate(km_kmip_client *client, km_kmip_exchange *exchange, km_sequence_step *next) {
    static const km_status succeeded = {.code = KM_OK};
    session *self = client->session;
    client->exchange = exchange;
    int64_t now_us = km_now_us();
    // From the middle of a token's life, its successor is fetched while messages go on.
    if (now_us >= self->current.renew_us && now_us < self->current.end_us)
        start_login(self, client->address, now_us);
    if (now_us < self->current.end_us) {
        give_token(client);
        return next(&exchange->sequence, &succeeded, NULL);
    }

    if (now_us < self->next_login_us) {
        km_status failure = self->failure;
        return next(&exchange->sequence, &failure, NULL);
    }
    DL_APPEND(self->waiting, client);
    KM_TRY(km_sequence_suspend(&exchange->sequence, next));
    start_login(self, client->address, now_us);
    return KM_SUCCESS;
}

bool km_kmip_client_token_ended(km_kmip_client *client, const km_kmip_exchange *exchange, size_t changes_before_item) {
    if (client->generation == client->session->generation)
        client->session->current.end_us = 0;
    return exchange->sequence.changes == changes_before_item;
}
