// The table of operations that the bench can time.
#include "bench/load/operation.h"

#include "common/base/buffer.h"
#include "common/base/limits.h"

enum { OAEP_2048_MAX_BYTES = 190 };

static const km_bench_op operations[] = {
    {"aes-gcm-encrypt", "AES-256-GCM encrypt", "aes256-gcm96", KM_OP_ENCRYPT, 0, KM_MAX_INPUT_BYTES, 512, true},
    {"aes-gcm-decrypt", "AES-256-GCM decrypt", "aes256-gcm96", KM_OP_DECRYPT, 0, KM_MAX_INPUT_BYTES, 512, true},
    {"rsa-oaep-decrypt", "RSA-2048 OAEP decrypt", "rsa-2048", KM_OP_DECRYPT, 0, OAEP_2048_MAX_BYTES, 64, false},
    {"ecdsa-sign", "ECDSA P-256 sign", "ecdsa-p256", KM_OP_SIGN, 0, KM_MAX_INPUT_BYTES, 512, false},
    {"ed25519-sign", "Ed25519 sign", "ed25519", KM_OP_SIGN, 0, KM_MAX_INPUT_BYTES, 512, false},
    {"rsa-sign", "RSA-2048 sign", "rsa-2048", KM_OP_SIGN, KM_PADDING_PKCS1V15, KM_MAX_INPUT_BYTES, 64, false},
    {"rsa-4096-sign", "RSA-4096 sign", "rsa-4096", KM_OP_SIGN, KM_PADDING_PKCS1V15, KM_MAX_INPUT_BYTES, 16, false},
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
