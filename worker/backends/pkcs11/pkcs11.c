// Keys in a PKCS#11 token. Each thread has a session of its own, so calls wait for nothing but the token.
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/base/clock.h"
#include "worker/backends/pkcs11/families.h"
#include "worker/backends/pkcs11/rsa_padding.h"
#include "worker/backends/pkcs11/versions.h"

// Frames are kept small, so that one caller's burst does not hold a session for long.
enum { SYMMETRIC_JOBS_PER_FRAME = 16 };

static const km_option options[] = {
    {"pkcs11-token", KM_OPTION_TEXT, "URI",
     .help = "For --backend pkcs11: pkcs11:token=NAME?module-path=LIBRARY&pin-source=FILE"},
    {"pkcs11-sessions", KM_OPTION_NUMBER, "N", "4", .min = 1, .max = 64, .help = "Calls in flight on the token."},
    {"pkcs11-timeout", KM_OPTION_DURATION, "TIME", "5s", .min = 100, .max = 3600LL * 1000,
     .help = "The token counts as hung while a call, other than one that makes a key, has taken this long."},
    {0},
};

typedef struct {
    km_p11_session session; // Only its own thread uses it.
    // 0 unless a call to the token that should be quick is running. `health` reads it from any thread.
    _Atomic int64_t calling_since_us;
} thread_state;

typedef struct {
    km_p11_token token;
    km_backend_info *info;
    km_p11_abilities *abilities; // For each key type.
    km_p11_oaep_support oaep;
    int64_t timeout_us;
    pthread_mutex_t lock; // For `fault`.
    km_status fault;
    size_t thread_count;
    thread_state threads[];
} pkcs11_backend;

// Each hook runs a step inside km_p11_run, which may repeat it on a new session. This carries the hook's arguments
// there.
typedef struct {
    const km_backend_thread *thread;
    km_unwrapped_key *key;
    const km_signature_scheme *scheme;
    km_span associated_data, label, input;
    km_buffer *out;
    const km_new_key *wanted;
    km_material *material;
} hook_arguments;

typedef KM_RESULT (*step)(km_p11_session *session, void *argument);

static void set_fault(pkcs11_backend *self, km_status fault) {
    pthread_mutex_lock(&self->lock);
    self->fault = fault;
    pthread_mutex_unlock(&self->lock);
}

// Only a token that cannot be reached or logged in to is at fault. No request can make it so.
static KM_RESULT run_untimed(step run, hook_arguments *arguments) {
    pkcs11_backend *self = arguments->thread->state;
    km_p11_session *session = &self->threads[arguments->thread->index].session;
    km_status status = km_p11_run(session, run, arguments);
    if (status.code != KM_OK && !session->handle) {
        status.code = KM_UNAVAILABLE;
        set_fault(self, status);
    }
    return status;
}

static KM_RESULT run_timed(step run, hook_arguments *arguments) {
    thread_state *state = &((pkcs11_backend *)arguments->thread->state)->threads[arguments->thread->index];
    state->calling_since_us = km_now_us();
    km_status status = run_untimed(run, arguments);
    state->calling_since_us = 0;
    return status;
}

static KM_RESULT describe_token_step(km_p11_session *session, void *argument) {
    pkcs11_backend *self = argument;
    CK_TOKEN_INFO token;
    KM_TRY(km_p11_check(session, "C_GetTokenInfo", session->calls->C_GetTokenInfo(session->slot, &token)));
    km_span label = km_span_trim(KM_SPAN(token.label)), serial = km_span_trim(KM_SPAN(token.serialNumber));
    // km_fail replaces the characters of the token's text that are not printable.
    km_status name = km_fail(KM_OK, "%.*s (serial %.*s)", KM_SHOW(label), KM_SHOW(serial));
    snprintf(self->info->card, sizeof self->info->card, "%.100s", name.message);

    unsigned of_any_type = 0;
    for (size_t i = 0; i < km_key_type_count; i++) {
        const km_p11_family *family = NULL;
        self->abilities[i] = (km_p11_abilities){0};
        if (km_p11_family_find(&km_key_types[i], &family).code == KM_OK)
            KM_TRY(family->abilities(session, &km_key_types[i], &self->abilities[i]));
        of_any_type |= self->abilities[i].can;
    }
    if (of_any_type & KM_CAN_OAEP)
        km_p11_oaep_survey(session, &self->oaep);
    return KM_SUCCESS;
}

static void close_token(void *state) {
    pkcs11_backend *self = state;
    for (size_t i = 0; i < self->thread_count; i++)
        km_p11_session_free(&self->threads[i].session);
    km_p11_token_free(&self->token);
    pthread_mutex_destroy(&self->lock);
    free(self->abilities);
    free(self);
}

static KM_RESULT open_token(const km_backend_config *config, km_backend_info *info, void **out) {
    const char *uri = km_options_text(config->options, "pkcs11-token");
    if (!uri)
        return km_fail(KM_INVALID, "--backend pkcs11 needs --pkcs11-token");
    unsigned sessions = (unsigned)km_options_number(config->options, "pkcs11-sessions");
    *info = (km_backend_info){
        .threads = sessions,
        .windows =
            {
                [KM_COST_SYMMETRIC] = {.frames = sessions, .jobs_per_frame = SYMMETRIC_JOBS_PER_FRAME},
                [KM_COST_ASYMMETRIC] = {.frames = sessions, .jobs_per_frame = 1},
                [KM_COST_GENERATION] = {.frames = 1, .jobs_per_frame = 1},
            },
    };

    pkcs11_backend *self = km_alloc(1, sizeof *self + (sessions + 1) * sizeof(thread_state));
    self->info = info;
    self->abilities = km_alloc(km_key_type_count, sizeof *self->abilities);
    self->timeout_us = km_options_number(config->options, "pkcs11-timeout") * KM_US_PER_MS;
    pthread_mutex_init(&self->lock, NULL);
    self->thread_count = sessions + 1;
    for (size_t i = 0; i < self->thread_count; i++)
        self->threads[i].session.token = &self->token;

    // The token must be there at the start: the worker's Hello says what it can do.
    km_status status = km_p11_token_open(uri, &self->token);
    if (status.code == KM_OK)
        status = km_p11_run(&self->threads[sessions].session, describe_token_step, self);
    if (status.code == KM_OK)
        *out = self;
    else
        close_token(self);
    return status;
}

static unsigned abilities(void *state, const km_key_type *type) {
    return ((pkcs11_backend *)state)->abilities[type - km_key_types].can;
}

static const char *explain_lack(void *state, const km_key_type *type) {
    return ((pkcs11_backend *)state)->abilities[type - km_key_types].lack.message;
}

static KM_RESULT probe_step(km_p11_session *session, void *argument) {
    (void)argument;
    CK_TOKEN_INFO token;
    session->lost = true; // Any early return leaves this set, so that km_p11_run opens a new session.
    KM_TRY(km_p11_check(session, "C_GetTokenInfo", session->calls->C_GetTokenInfo(session->slot, &token)));
    KM_TRY(km_p11_check_login(session));
    if (!p11_kit_uri_match_token_info(session->token->uri, &token))
        return km_fail(KM_UNAVAILABLE, "the token was swapped for another");
    session->lost = false;
    return KM_SUCCESS;
}

static void probe(const km_backend_thread *thread) {
    set_fault(thread->state, run_timed(probe_step, &(hook_arguments){.thread = thread}));
}

static KM_RESULT health(void *state) {
    pkcs11_backend *self = state;
    for (size_t i = 0; i < self->thread_count; i++) {
        int64_t since_us = self->threads[i].calling_since_us;
        // A step may make several calls, as it does for a bad ciphertext. Each gets the whole time.
        int64_t answered_us = self->threads[i].session.answered_us;
        if (since_us && km_now_us() - KM_MAX(since_us, answered_us) > self->timeout_us)
            return km_fail(KM_UNAVAILABLE, "the token hangs: a call has not returned within --pkcs11-timeout");
    }
    pthread_mutex_lock(&self->lock);
    km_status fault = self->fault;
    pthread_mutex_unlock(&self->lock);
    return fault;
}

static KM_RESULT generate_step(km_p11_session *session, void *argument) {
    const hook_arguments *arguments = argument;
    return km_p11_version_create(session, km_keyring_cluster_id(arguments->thread->keyring), arguments->wanted,
                                 arguments->material);
}

static KM_RESULT generate(const km_backend_thread *thread, const km_new_key *wanted, km_material *out) {
    return run_untimed(generate_step, &(hook_arguments){.thread = thread, .wanted = wanted, .material = out});
}

static KM_RESULT destroy_step(km_p11_session *session, void *argument) {
    return km_p11_version_destroy(session, ((const hook_arguments *)argument)->key);
}

static KM_RESULT destroy(const km_backend_thread *thread, km_unwrapped_key *key) {
    return run_timed(destroy_step, &(hook_arguments){.thread = thread, .key = key});
}

static KM_RESULT find_key(km_p11_session *session, km_unwrapped_key *version, const km_p11_family **family,
                          km_p11_key *key) {
    *key = (km_p11_key){.type = version->type, .pair = &version->pair};
    KM_TRY(km_p11_family_find(version->type, family));
    return km_p11_version_find(session, version, &key->handle);
}

static KM_RESULT sign_step(km_p11_session *session, void *argument) {
    const hook_arguments *arguments = argument;
    const km_p11_family *family = NULL;
    km_p11_key key;
    KM_TRY(find_key(session, arguments->key, &family, &key));
    return family->sign(session, &key, arguments->scheme, arguments->input, arguments->out);
}

static KM_RESULT sign(const km_backend_thread *thread, km_unwrapped_key *key, const km_signature_scheme *scheme,
                      km_span input, km_buffer *out) {
    return run_timed(sign_step,
                     &(hook_arguments){.thread = thread, .key = key, .scheme = scheme, .input = input, .out = out});
}

static KM_RESULT encrypt_step(km_p11_session *session, void *argument) {
    const hook_arguments *arguments = argument;
    const km_p11_family *family = NULL;
    km_p11_key key;
    KM_TRY(find_key(session, arguments->key, &family, &key));
    return family->encrypt(session, key.handle, arguments->associated_data, arguments->input, arguments->out);
}

static KM_RESULT encrypt_symmetric(const km_backend_thread *thread, km_unwrapped_key *key, const uint8_t *nonce,
                                   km_span associated_data, km_span plaintext, km_buffer *out) {
    (void)nonce; // A step may run twice, so it draws its own.
    return run_timed(
        encrypt_step,
        &(hook_arguments){
            .thread = thread, .key = key, .associated_data = associated_data, .input = plaintext, .out = out});
}

static KM_RESULT decrypt_step(km_p11_session *session, void *argument) {
    const hook_arguments *arguments = argument;
    const km_p11_family *family = NULL;
    km_p11_key key;
    KM_TRY(find_key(session, arguments->key, &family, &key));
    return family->decrypt(session, &key, arguments->associated_data, arguments->input, arguments->out);
}

static KM_RESULT decrypt(const km_backend_thread *thread, km_unwrapped_key *key, km_span associated_data, km_span body,
                         km_buffer *out) {
    return run_timed(
        decrypt_step,
        &(hook_arguments){.thread = thread, .key = key, .associated_data = associated_data, .input = body, .out = out});
}

static KM_RESULT check_oaep(void *state, const km_signature_scheme *scheme, km_span label) {
    return km_p11_oaep_check(&((pkcs11_backend *)state)->oaep, scheme, label);
}

static KM_RESULT decrypt_oaep_step(km_p11_session *session, void *argument) {
    const hook_arguments *arguments = argument;
    const km_p11_family *family = NULL;
    km_p11_key key;
    KM_TRY(find_key(session, arguments->key, &family, &key));
    return km_p11_oaep_decrypt(session, &key, arguments->scheme, arguments->label, arguments->input, arguments->out);
}

static KM_RESULT decrypt_oaep(const km_backend_thread *thread, km_unwrapped_key *key, const km_signature_scheme *scheme,
                              km_span label, km_span body, km_buffer *out) {
    hook_arguments arguments = {
        .thread = thread, .key = key, .scheme = scheme, .label = label, .input = body, .out = out};
    return run_timed(decrypt_oaep_step, &arguments);
}

static KM_RESULT inventory_step(km_p11_session *session, void *argument) {
    const hook_arguments *arguments = argument;
    return km_p11_inventory(session, km_keyring_cluster_id(arguments->thread->keyring), arguments->out);
}

static KM_RESULT task(const km_backend_thread *thread, uint32_t id, km_unwrapped_key *key, km_span request,
                      km_buffer *response) {
    (void)key;
    (void)request;
    if (id != PB__TASK__TASK_INVENTORY)
        return km_fail(KM_UNSUPPORTED, "the pkcs11 backend has no task %u: its keys never leave their token", id);
    return run_untimed(inventory_step, &(hook_arguments){.thread = thread, .out = response});
}

const km_backend km_pkcs11_backend = {
    .name = "pkcs11",
    .options = options,
    .is_hsm = true,
    .loads_vendor_code = true,
    .open = open_token,
    .close = close_token,
    .abilities = abilities,
    .explain_lack = explain_lack,
    .probe = probe,
    .health = health,
    .generate = generate,
    .destroy = destroy,
    .sign = sign,
    .encrypt = encrypt_symmetric,
    .decrypt = decrypt,
    .decrypt_oaep = decrypt_oaep,
    .check_oaep = check_oaep,
    .task = task,
};
