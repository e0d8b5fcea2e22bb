// The three calls of Kubernetes' KMS v2, done with a Keymill key. They block, and any thread may make them.
#pragma once

#include <keymill.h>

#include "common/base/buffer.h"

typedef struct km_kms_provider km_kms_provider;

// Borrows both.
km_kms_provider *km_kms_provider_new(km_client *client, const char *key);
void km_kms_provider_free(km_kms_provider **provider);

// Each takes the encoded request of kubernetes/kms/v2/api.proto, and appends the encoded response.
typedef KM_RESULT km_kms_method(km_kms_provider *provider, km_span request, km_buffer *response);
KM_RESULT km_kms_status(km_kms_provider *provider, km_span request, km_buffer *response);
KM_RESULT km_kms_encrypt(km_kms_provider *provider, km_span request, km_buffer *response);
KM_RESULT km_kms_decrypt(km_kms_provider *provider, km_span request, km_buffer *response);
