// Preparing keys and requests before the timing starts. Many keys are prepared by several threads, which take cases
// from a shared counter and lock only to write to the arena or to report a failure.
#include "bench/load/workload.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench/process/interrupt.h"
#include "client/lib/rpc.h"
#include "common/crypto/key_der.h"
#include "common/crypto/key_family.h"
#include "common/crypto/public_pem.h"

// Inputs differ, so that a reply which reaches the wrong caller is a wrong reply.
enum { INPUTS = 8, PREPARING_THREADS = 16, MAX_CIPHERTEXTS_MIB = 512 };

typedef struct {
    km_workload *workload;
    atomic_size_t next;
    pthread_mutex_t lock;
    km_status failure;
} preparation;

static km_span make_input(km_arena *arena, size_t number, size_t len) {
    char line[32];
    size_t line_len = (size_t)snprintf(line, sizeof line, "%zu keymill-bench input\n", number);
    uint8_t *input = km_arena_alloc(arena, len + 1, 1);
    for (size_t i = 0; i < len; i++)
        input[i] = (uint8_t)line[i % line_len];
    return (km_span){input, len};
}

static const char *name_key(km_arena *arena, const km_workload_spec *spec, size_t number) {
    if (spec->key)
        return spec->key;
    const char *name = km_arena_printf(arena, "bench-%s", spec->op->key_type);
    if (spec->backend)
        name = km_arena_printf(arena, "%s-%s", name, spec->backend);
    if (spec->group)
        name = km_arena_printf(arena, "%s-%s", name, spec->group);
    return spec->keys > 1 ? km_arena_printf(arena, "%s-%zu", name, number) : name;
}

static KM_RESULT create_key(const km_workload *workload, const char *name) {
    const km_workload_spec *spec = &workload->spec;
    Pb__CreateKeyRequest request = PB__CREATE_KEY_REQUEST__INIT;
    request.key = (char *)name;
    request.type = (char *)spec->op->key_type;
    request.backend = (char *)(spec->backend ? spec->backend : "");
    request.group = (char *)(spec->group ? spec->group : "");
    request.deletion_allowed = true;
    KM_AUTO(km_arena) arena = {0};
    Pb__CreateKeyResponse *response = NULL;
    km_status status = km_rpc(workload->client, KM_METHOD_CREATE_KEY, &request, &arena, &response);
    return status.code == KM_EXISTS ? KM_SUCCESS : status;
}

// Trying the key first means that a run with keys in place never writes to the database.
static KM_RESULT run_creating_key(const km_workload *workload, const km_request *request, km_reply *reply) {
    km_status status = km_run(workload->client, request, 1, reply);
    if (status.code != KM_NOT_FOUND || workload->spec.key)
        return status;
    km_reply_free(reply);
    KM_TRY(create_key(workload, request->key));
    return km_run(workload->client, request, 1, reply);
}

static void keep_case(preparation *shared, km_span input, km_span output, km_load_case *next) {
    pthread_mutex_lock(&shared->lock);
    next->request.input = km_arena_copy(&shared->workload->arena, input);
    next->plaintext = km_arena_copy(&shared->workload->arena, output);
    pthread_mutex_unlock(&shared->lock);
}

// The bench is the peer, and works the secret out from its own side.
static KM_RESULT prepare_agreement(preparation *shared, km_load_case *next) {
    const km_workload *workload = shared->workload;
    KM_AUTO(km_key_pair) peer = {0};
    KM_TRY(km_key_type_find(km_span_of(workload->spec.op->key_type), &peer.type));
    peer.pkey = peer.type->family->generate_pair(peer.type, NULL);
    if (!peer.pkey)
        return km_fail_openssl("make a peer's key");
    KM_AUTO(km_buffer) peer_der = {0};
    KM_TRY(km_public_key_to_der(peer.pkey, &peer_der));
    km_request first = next->request;
    first.input = km_buffer_span(&peer_der);
    KM_AUTO(km_reply) reply = {0};
    KM_TRY(run_creating_key(workload, &first, &reply));

    KM_AUTO(km_secret) pem = {0};
    KM_AUTO(km_arena) arena = {0};
    km_span der;
    km_public_key_parts theirs;
    KM_TRY(km_key_public(workload->client, first.key, reply.key_version, &pem));
    KM_TRY(km_public_pem_to_der((const char *)pem.data, &arena, &der));
    if (!km_public_key_split(der, &theirs))
        return km_fail(KM_INTERNAL, "the cluster gave a public key that is not DER");
    KM_AUTO(km_buffer) secret = {0};
    KM_TRY(peer.type->family->agree(&peer, theirs.key, &secret));
    next->request.key_version = reply.key_version;
    keep_case(shared, first.input, km_buffer_span(&secret), next);
    return KM_SUCCESS;
}

static KM_RESULT prepare_decapsulation(preparation *shared, km_load_case *next) {
    KM_AUTO(km_reply) reply = {0};
    KM_TRY(
        run_creating_key(shared->workload, &(km_request){.op = KM_OP_ENCAPSULATE, .key = next->request.key}, &reply));
    keep_case(shared, km_secret_span(&reply.output), km_secret_span(&reply.extra), next);
    return KM_SUCCESS;
}

static KM_RESULT prepare_case(preparation *shared, km_load_case *next) {
    if (next->request.op == KM_OP_AGREE)
        return prepare_agreement(shared, next);
    if (next->request.op == KM_OP_DECAPSULATE)
        return prepare_decapsulation(shared, next);

    km_workload *workload = shared->workload;
    km_request first = next->request;
    if (first.op == KM_OP_DECRYPT)
        first.op = KM_OP_ENCRYPT;
    KM_AUTO(km_reply) reply = {0};
    KM_TRY(run_creating_key(workload, &first, &reply));
    pthread_mutex_lock(&shared->lock);
    workload->ciphertext_bytes = reply.output.len;
    if (next->request.op == KM_OP_DECRYPT)
        next->request.input = km_arena_copy(&workload->arena, km_secret_span(&reply.output));
    pthread_mutex_unlock(&shared->lock);
    return KM_SUCCESS;
}

static void *prepare_cases(void *context) {
    preparation *shared = context;
    const km_workload *workload = shared->workload;
    size_t count = km_bench_op_has_known_output(workload->spec.op) ? workload->case_count : workload->spec.keys;
    for (size_t i = shared->next++; i < count; i = shared->next++) {
        km_status status = km_interrupt_check();
        if (status.code == KM_OK)
            status = prepare_case(shared, &workload->cases[i]);
        if (status.code != KM_OK) {
            pthread_mutex_lock(&shared->lock);
            shared->failure = status;
            pthread_mutex_unlock(&shared->lock);
            shared->next = count;
        }
    }
    return NULL;
}

static KM_RESULT check_in_openssl(const km_bench_op *op, const km_key_type *type) {
    if (km_key_type_is_in_openssl(type))
        return KM_SUCCESS;
    if (type->needs_openssl)
        return km_fail(KM_PRECONDITION, "%s needs OpenSSL %s or later, for the bench as well as the workers", op->name,
                       type->needs_openssl);
    return km_fail(KM_PRECONDITION, "%s needs %s, which the bench's OpenSSL is configured without; check OPENSSL_CONF",
                   op->name, type->algorithm);
}

km_status km_workload_check_spec(const km_workload_spec *spec) {
    const km_bench_op *op = spec->op;
    const km_key_type *type = NULL;
    KM_TRY(km_key_type_find(km_span_of(op->key_type), &type));
    KM_TRY(check_in_openssl(op, type));
    if (spec->payload_bytes > op->max_payload_bytes)
        return km_fail(KM_INVALID, "%s takes a payload of at most %zu bytes", op->name, op->max_payload_bytes);
    if (spec->key && (spec->keys > 1 || spec->backend || spec->group))
        return km_fail(KM_INVALID, "--key names one key that exists; leave out --keys, --backend and --group");
    if (op->op == KM_OP_DECRYPT && spec->keys * spec->payload_bytes > KM_MIB(MAX_CIPHERTEXTS_MIB))
        return km_fail(KM_INVALID, "a ciphertext for each key would take over %d MiB", MAX_CIPHERTEXTS_MIB);
    return KM_SUCCESS;
}

static void make_cases(km_workload *workload) {
    const km_workload_spec *spec = &workload->spec;
    km_span inputs[INPUTS];
    for (size_t i = 0; i < INPUTS; i++)
        inputs[i] = make_input(&workload->arena, i, spec->payload_bytes);
    workload->case_count = spec->keys * ((INPUTS + spec->keys - 1) / spec->keys);
    workload->cases = KM_ARENA_NEW(&workload->arena, km_load_case, workload->case_count);
    for (size_t i = 0; i < workload->case_count; i++)
        workload->cases[i] = (km_load_case){
            .request = {.op = spec->op->op,
                        .key = name_key(&workload->arena, spec, i % spec->keys),
                        .input = inputs[i % INPUTS],
                        .padding = spec->op->padding},
            .plaintext = inputs[i % INPUTS],
        };
}

km_status km_workload_prepare(km_client *client, const km_workload_spec *spec, km_workload **out) {
    KM_TRY(km_workload_check_spec(spec));
    KM_AUTO_PTR(km_workload) workload = KM_NEW(km_workload);
    workload->client = client;
    workload->spec = *spec;
    workload->spec.keys = KM_MAX(spec->keys, 1);
    make_cases(workload);

    preparation shared = {.workload = workload, .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_t threads[PREPARING_THREADS];
    size_t started = 0;
    while (started < KM_MIN(workload->spec.keys, PREPARING_THREADS) - 1 &&
           pthread_create(&threads[started], NULL, prepare_cases, &shared) == 0)
        started++;
    prepare_cases(&shared);
    for (size_t i = 0; i < started; i++)
        pthread_join(threads[i], NULL);
    KM_TRY(shared.failure);
    *out = workload;
    workload = NULL;
    return KM_SUCCESS;
}

void km_workload_free(km_workload **workload) {
    if (*workload)
        km_arena_free(&(*workload)->arena);
    free(*workload);
    *workload = NULL;
}
