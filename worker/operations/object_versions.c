// The task that makes the version of an object, or those of both halves of a pair.
#include "common/crypto/key_der.h"
#include "common/objects/key_format.h"
#include "worker/keys/material.h"
#include "worker/operations/versions.h"

enum { SHA256_BLOCK_BYTES = 64 };

// The bytes as they were sent stay beside the key that was read from them, because the owner must get those back.
static KM_RESULT import_half(const km_key_type *type, bool is_private, km_span encoded, km_material *out) {
    KM_AUTO(km_buffer) der = {0};
    // OpenSSL reads some keys that it cannot write, such as the point at infinity.
    if (km_key_format_convert(encoded, is_private, km_key_format_generic(is_private), &der).code != KM_OK)
        return km_fail(KM_INVALID, "the %s key is damaged: no key pair has these numbers", type->name);
    km_buffer_append(&out->encoded, encoded);
    if (!is_private)
        return km_material_import_public(type, km_buffer_span(&der), (km_span){0}, out);
    return km_material_import(type, km_buffer_span(&der), (km_span){0}, KM_IMPORT_CHECK_QUICK, out);
}

static KM_RESULT import_material(const Pb__MakeObjectTask *task, const km_key_type *type, km_material *out) {
    if (type->is_asymmetric)
        return import_half(type, !task->version->public_only, km_pb_span(task->material), out);
    KM_TRY(km_key_type_check_object_size(type, task->material.len));
    km_buffer_append(&out->key, km_pb_span(task->material));
    km_buffer_append(&out->public_key, km_pb_span(task->public_key));
    return KM_SUCCESS;
}

static KM_RESULT generate_pair(const Pb__MakeObjectTask *task, const km_key_type *type, km_material *private_half,
                               km_material *public_half) {
    KM_TRY(km_material_generate(type, 0, private_half));
    KM_OPENSSL(EVP_PKEY) pair = NULL;
    KM_TRY(km_private_key_from_der(km_buffer_span(&private_half->key), &pair));
    KM_TRY(km_key_format_write(pair, true, task->format, &private_half->encoded));

    KM_TRY(km_material_import_public(type, km_buffer_span(&private_half->public_key), (km_span){0}, public_half));
    return km_key_format_write(pair, false, task->public_format, &public_half->encoded);
}

// A digest is not secret. HMAC-SHA256 replaces a key that is longer than its block with just that digest (RFC 2104), so
// there it would be as good as the key. Secrets get none, as when a caller brings them.
static bool may_have_digest(const km_key_type *type, const km_material *material) {
    return type->is_asymmetric || (type->uses != 0 && material->key.len <= SHA256_BLOCK_BYTES);
}

// A generated key gets its digest here, so that the coordinator sees the key only when a caller exports it.
static KM_RESULT finish(km_worker_job *job, const Pb__WrappedVersion *version, const km_key_type *type,
                        const km_material *material, bool generated, km_arena *arena, Pb__NewObject **out) {
    Pb__NewObject *made = *out = km_pb_new(arena, &pb__new_object__descriptor);
    if (generated && may_have_digest(type, material)) {
        km_span bytes = km_material_exported(material);
        uint8_t *digest = KM_ARENA_NEW(arena, uint8_t, EVP_MAX_MD_SIZE);
        size_t len = 0;
        if (!EVP_Q_digest(NULL, "SHA2-256", NULL, bytes.data, bytes.len, digest, &len))
            return km_fail_openssl("hash a key");
        made->digest = km_pb_bytes((km_span){digest, len});
    }
    return km_new_version_wrap(job, version, type, material, arena, &made->version);
}

static KM_RESULT check_task(const km_worker_job *job, const Pb__MakeObjectTask *task, const km_key_type **type) {
    KM_TRY(km_new_version_check(job, task->version, type));
    if (!(*type)->is_asymmetric && !(*type)->is_own_hmac_key)
        return km_fail(KM_INVALID, "an object cannot be of type %s", (*type)->name);

    bool makes_pair = (*type)->is_asymmetric && task->material.len == 0;
    const Pb__WrappedVersion *other = task->public_version;
    if (makes_pair != (other != NULL))
        return km_fail(KM_INVALID, "a second version is needed to generate a pair, and for nothing else");
    if (!other)
        return KM_SUCCESS;

    const km_key_type *other_type = NULL;
    KM_TRY(km_new_version_check(job, other, &other_type));
    if (other_type != *type || !other->public_only || task->version->public_only)
        return km_fail(KM_INVALID, "the two versions are not the private and the public half of one pair");
    return KM_SUCCESS;
}

km_status km_op_make_object(km_worker_job *job) {
    KM_AUTO(km_arena) arena = {0};
    Pb__MakeObjectTask *task = NULL;
    KM_TRY(km_unpack(&pb__make_object_task__descriptor, job->bytes, &arena, &task));
    const km_key_type *type = NULL;
    KM_TRY(check_task(job, task, &type));

    KM_AUTO(km_material) material = {0};
    KM_AUTO(km_material) public_material = {0};
    bool generated = task->material.len == 0;
    if (!generated) {
        KM_TRY(import_material(task, type, &material));
    } else if (type->is_asymmetric) {
        KM_TRY(generate_pair(task, type, &material, &public_material));
    } else {
        KM_TRY(km_key_type_check_object_size(type, task->size_bytes));
        KM_TRY(km_random_secret(task->size_bytes, &material.key));
    }

    Pb__MakeObjectResult result = PB__MAKE_OBJECT_RESULT__INIT;
    KM_TRY(finish(job, task->version, type, &material, generated, &arena, &result.object));
    if (task->public_version)
        KM_TRY(finish(job, task->public_version, type, &public_material, generated, &arena, &result.public_object));
    km_pack(&result, job->out);
    return KM_SUCCESS;
}
