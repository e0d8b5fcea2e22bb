// Kubernetes discards an Encrypt whose key_id is not the one that Status last gave, so Status chooses the version and
// Encrypt names it. A failure is always a gRPC error: a bad `healthz` would not stop the API server's writes.
#include "client/kms_plugin/provider.h"

#include <kubernetes/kms/v2/api.pb-c.h>
#include <pthread.h>
#include <stdlib.h>

#include "client/kms_plugin/key_id.h"
#include "client/lib/rpc.h"
#include "common/base/log.h"

enum { MAX_CIPHERTEXT_BYTES = 1024 }; // Kubernetes takes no more.
#define PROBE "keymill-kms-plugin probe"

// The version that seeds are currently wrapped with.
typedef struct {
    uint32_t version; // 0 until Keymill has answered once.
    char key_id[KM_KMS_KEY_ID_SIZE];
} choice;

struct km_kms_provider {
    km_client *client;
    const char *key;
    pthread_mutex_t lock; // Guards what follows, and is held while Status asks Keymill.
    choice chosen;
    char id[2 * KM_ID_BYTES + 1];
    km_secret canary; // A ciphertext of the key that has that id.
};

km_kms_provider *km_kms_provider_new(km_client *client, const char *key) {
    km_kms_provider *provider = KM_NEW(km_kms_provider);
    *provider = (km_kms_provider){.client = client, .key = key, .lock = PTHREAD_MUTEX_INITIALIZER};
    return provider;
}

void km_kms_provider_free(km_kms_provider **provider) {
    if (*provider)
        km_secret_free(&(*provider)->canary);
    free(*provider);
    *provider = NULL;
}

static KM_RESULT encrypt_with(const km_kms_provider *provider, uint32_t version, km_span plaintext,
                              const char *associated, km_reply *reply) {
    const km_request request = {.op = KM_OP_ENCRYPT,
                                .key = provider->key,
                                .input = plaintext,
                                .associated_data = km_span_of(associated),
                                .key_version = version};
    return km_run(provider->client, &request, 1, reply);
}

static KM_RESULT open_probe(const km_kms_provider *provider, const km_secret *ciphertext) {
    KM_AUTO(km_secret) plaintext = {0};
    return km_decrypt(provider->client, provider->key, km_secret_span(ciphertext), km_span_of(PROBE), &plaintext);
}

// While the canary decrypts, the name still means the same key. So Status needs DescribeKey only at first, and goes on
// working while Keymill's database is down.
static KM_RESULT identify_key(km_kms_provider *provider, const km_secret *probe) {
    if (provider->canary.data) {
        km_status status = open_probe(provider, &provider->canary);
        if (status.code != KM_INVALID && status.code != KM_PRECONDITION)
            return status;
    }
    KM_AUTO(km_arena) arena = {0};

    Pb__DescribeKeyRequest request = PB__DESCRIBE_KEY_REQUEST__INIT;
    request.key = provider->key;
    Pb__DescribeKeyResponse *response = NULL;
    KM_TRY(km_rpc(provider->client, KM_METHOD_DESCRIBE_KEY, &request, &arena, &response));
    KM_TRY(open_probe(provider, probe)); // Never wrap a seed that this credential could not unwrap.
    if (!response->key || !km_span_to_text(km_span_of(response->key->id), provider->id, sizeof provider->id))
        return km_fail(KM_INTERNAL, "the coordinator described the key without its id");
    provider->chosen.version = 0;
    return KM_SUCCESS;
}

static KM_RESULT choose_version(km_kms_provider *provider) {
    KM_AUTO(km_reply) probe = {0};
    KM_TRY(encrypt_with(provider, 0, km_span_of(PROBE), PROBE, &probe));
    KM_TRY(identify_key(provider, &probe.output));
    // A coordinator may be a second behind a rotation. The canary shows that the newer version still works.
    if (probe.key_version <= provider->chosen.version)
        return KM_SUCCESS;

    km_secret_free(&provider->canary);
    provider->canary = km_secret_copy(km_secret_span(&probe.output));
    provider->chosen.version = probe.key_version;
    km_kms_key_id_format(provider->key, provider->id, probe.key_version, provider->chosen.key_id);
    km_log(KM_LOG_INFO, "wrapping seeds with this key version", "key_id", provider->chosen.key_id);
    return KM_SUCCESS;
}

static KM_RESULT current_choice(km_kms_provider *provider, bool refresh, choice *out) {
    pthread_mutex_lock(&provider->lock);
    km_status status = KM_SUCCESS;
    if (refresh || provider->chosen.version == 0)
        status = choose_version(provider);
    *out = provider->chosen;
    pthread_mutex_unlock(&provider->lock);
    return status;
}

static void log_request(const char *what, const char *uid, const char *key_id) {
    km_log(KM_LOG_INFO, what, "uid", uid, "key_id", key_id);
}

km_status km_kms_status(km_kms_provider *provider, km_span request, km_buffer *response) {
    (void)request;
    choice chosen;
    KM_TRY(current_choice(provider, true, &chosen));
    V2__StatusResponse answer = V2__STATUS_RESPONSE__INIT;
    answer.version = "v2";
    answer.healthz = "ok";
    answer.key_id = chosen.key_id;
    km_pack(&answer, response);
    return KM_SUCCESS;
}

km_status km_kms_encrypt(km_kms_provider *provider, km_span request, km_buffer *response) {
    KM_AUTO(km_arena) arena = {0};
    V2__EncryptRequest *decoded = NULL;
    KM_TRY(km_unpack(&v2__encrypt_request__descriptor, request, &arena, &decoded));
    choice chosen;
    KM_TRY(current_choice(provider, false, &chosen));
    log_request("wrapping a seed", decoded->uid, chosen.key_id);
    KM_AUTO(km_reply) reply = {0};
    KM_TRY(encrypt_with(provider, chosen.version, km_pb_span(decoded->plaintext), chosen.key_id, &reply));
    if (reply.output.len > MAX_CIPHERTEXT_BYTES)
        return km_fail(KM_INVALID, "a plaintext of %zu bytes makes a ciphertext over Kubernetes' limit of %d",
                       decoded->plaintext.len, MAX_CIPHERTEXT_BYTES);

    V2__EncryptResponse answer = V2__ENCRYPT_RESPONSE__INIT;
    answer.ciphertext = km_pb_bytes(km_secret_span(&reply.output));
    answer.key_id = chosen.key_id;
    km_pack(&answer, response);
    return KM_SUCCESS;
}

// The key is the one that the key_id names, so that objects stay readable after --key has changed.
km_status km_kms_decrypt(km_kms_provider *provider, km_span request, km_buffer *response) {
    KM_AUTO(km_arena) arena = {0};
    V2__DecryptRequest *decoded = NULL;
    KM_TRY(km_unpack(&v2__decrypt_request__descriptor, request, &arena, &decoded));
    char key[KM_MAX_NAME_BYTES + 1];
    KM_TRY(km_kms_key_id_name(km_span_of(decoded->key_id), key));
    log_request("unwrapping a seed", decoded->uid, decoded->key_id);
    KM_AUTO(km_secret) plaintext = {0};
    KM_TRY(km_decrypt(provider->client, key, km_pb_span(decoded->ciphertext), km_span_of(decoded->key_id), &plaintext));

    V2__DecryptResponse answer = V2__DECRYPT_RESPONSE__INIT;
    answer.plaintext = km_pb_bytes(km_secret_span(&plaintext));
    km_pack(&answer, response);
    return KM_SUCCESS;
}
