// The table of operations that the bench can time.
#include "bench/load/operation.h"

#include "common/base/buffer.h"
#include "common/base/limits.h"

enum { OAEP_2048_MAX_BYTES = 190 };

static const km_bench_op operations[] = {
    {.name = "aes-gcm-encrypt",
     .title = "AES-256-GCM encrypt",
     .key_type = "aes256-gcm96",
     .op = KM_OP_ENCRYPT,
     .max_payload_bytes = KM_MAX_INPUT_BYTES,
     .saturating_in_flight = 512,
     .payload_matters = true},
    {.name = "aes-gcm-decrypt",
     .title = "AES-256-GCM decrypt",
     .key_type = "aes256-gcm96",
     .op = KM_OP_DECRYPT,
     .max_payload_bytes = KM_MAX_INPUT_BYTES,
     .saturating_in_flight = 512,
     .payload_matters = true},
    {.name = "rsa-oaep-decrypt",
     .title = "RSA-2048 OAEP decrypt",
     .key_type = "rsa-2048",
     .op = KM_OP_DECRYPT,
     .max_payload_bytes = OAEP_2048_MAX_BYTES,
     .saturating_in_flight = 64},
    {.name = "ecdsa-sign",
     .title = "ECDSA P-256 sign",
     .key_type = "ecdsa-p256",
     .op = KM_OP_SIGN,
     .max_payload_bytes = KM_MAX_INPUT_BYTES,
     .saturating_in_flight = 512},
    {.name = "ed25519-sign",
     .title = "Ed25519 sign",
     .key_type = "ed25519",
     .op = KM_OP_SIGN,
     .max_payload_bytes = KM_MAX_INPUT_BYTES,
     .saturating_in_flight = 512},
    {.name = "rsa-sign",
     .title = "RSA-2048 sign",
     .key_type = "rsa-2048",
     .op = KM_OP_SIGN,
     .padding = KM_PADDING_PKCS1V15,
     .max_payload_bytes = KM_MAX_INPUT_BYTES,
     .saturating_in_flight = 64},
    {.name = "rsa-4096-sign",
     .title = "RSA-4096 sign",
     .key_type = "rsa-4096",
     .op = KM_OP_SIGN,
     .padding = KM_PADDING_PKCS1V15,
     .max_payload_bytes = KM_MAX_INPUT_BYTES,
     .saturating_in_flight = 16},
    {.name = "mldsa-sign",
     .title = "ML-DSA-65 sign",
     .key_type = "mldsa-65",
     .op = KM_OP_SIGN,
     .max_payload_bytes = KM_MAX_INPUT_BYTES,
     .saturating_in_flight = 64},
    {.name = "mlkem-decapsulate",
     .title = "ML-KEM-768 decapsulate",
     .key_type = "mlkem-768",
     .op = KM_OP_DECAPSULATE,
     .max_payload_bytes = KM_MAX_INPUT_BYTES,
     .saturating_in_flight = 512},
    {.name = "ecdh-agree",
     .title = "ECDH P-256 agree",
     .key_type = "ecdh-p256",
     .op = KM_OP_AGREE,
     .max_payload_bytes = KM_MAX_INPUT_BYTES,
     .saturating_in_flight = 512},
};

km_status km_bench_op_find(const char *name, const km_bench_op **out) {
    KM_AUTO(km_buffer) names = {0};
    for (size_t i = 0; i < KM_COUNT(operations); i++) {
        if (strcmp(operations[i].name, name) == 0) {
            *out = &operations[i];
            return KM_SUCCESS;
        }
        km_buffer_printf(&names, "%s%s", i ? ", " : "", operations[i].name);
    }
    return km_fail(KM_INVALID, "no operation named '%.40s'; there are %s", name, km_buffer_text(&names));
}

const km_bench_op *km_bench_op_named(const char *name) {
    const km_bench_op *op = NULL;
    if (km_bench_op_find(name, &op).code != KM_OK)
        km_panic("the bench names an operation that its table lacks");
    return op;
}
