#include "common/crypto/wrap.h"

#include "common/crypto/aead.h"

enum { HEADER_BYTES = 1 + KM_ID_BYTES };

void km_material_free(km_material *material) {
    km_buffer_free(&material->key);
    km_buffer_free(&material->hmac_key);
    km_buffer_free(&material->public_key);
    km_buffer_free(&material->encoded);
}

static size_t max_bytes_of(uint8_t format) {
    return format == KM_WRAP_FORMAT_OBJECT ? KM_MAX_WRAP_BYTES : KM_MAX_KEY_WRAP_BYTES;
}

// The binding is the associated data of a wrap. It makes a row that was copied to another key fail to unwrap.
static KM_RESULT put_binding(const km_wrapping_key *wrapping_key, const Pb__WrappedVersion *version, km_buffer *out) {
    if (wrapping_key->cluster_id.len != KM_ID_BYTES || wrapping_key->id.len != KM_ID_BYTES ||
        version->version_id.len != KM_ID_BYTES || version->key_id.len != KM_ID_BYTES)
        return km_fail(KM_INVALID, "the ids of a cluster, a wrapping key, a key and a version have 16 bytes each");
    km_buffer_append_sized(out, km_span_of("keymill key version"));
    km_buffer_append_u32(out, km_wrap_format(version));
    km_buffer_append_sized(out, wrapping_key->cluster_id);
    km_buffer_append_sized(out, wrapping_key->id);
    km_buffer_append_sized(out, km_pb_span(version->version_id));
    km_buffer_append_sized(out, km_pb_span(version->key_id));
    km_buffer_append_u32(out, version->number);
    km_buffer_append_sized(out, km_span_of(version->type));
    km_buffer_append_sized(out, km_span_of(version->backend));
    km_buffer_append_sized(out, km_span_of(version->group));
    km_buffer_append_u32(out, version->exportable != 0);
    km_buffer_append_u32(out, version->derived != 0);
    if (km_wrap_format(version) >= KM_WRAP_FORMAT_FLAGGED) {
        km_buffer_append_u32(out, version->convergent != 0);
        km_buffer_append_u32(out, version->public_only != 0);
    }
    return KM_SUCCESS;
}

km_status km_wrap(const km_wrapping_key *wrapping_key, const Pb__WrappedVersion *version, const km_material *material,
                  km_buffer *out) {
    KM_AUTO(km_buffer) binding = {0};
    KM_TRY(put_binding(wrapping_key, version, &binding));

    KM_AUTO(km_buffer) plaintext = {0};
    km_buffer_append_sized(&plaintext, km_buffer_span(&material->key));
    km_buffer_append_sized(&plaintext, km_buffer_span(&material->hmac_key));
    km_buffer_append_sized(&plaintext, km_buffer_span(&material->public_key));
    if (version->is_object)
        km_buffer_append_sized(&plaintext, km_buffer_span(&material->encoded));
    size_t max_bytes = max_bytes_of(km_wrap_format(version));
    if (HEADER_BYTES + plaintext.len + KM_AEAD_EXTRA_BYTES > max_bytes)
        return km_fail(KM_INVALID, "the key is too large: a wrap has at most %zu bytes", max_bytes);

    km_buffer_append_byte(out, km_wrap_format(version));
    km_buffer_append(out, wrapping_key->id);
    return km_aead_seal(wrapping_key->key, km_buffer_span(&binding), km_buffer_span(&plaintext), out);
}

km_status km_wrap_wrapping_key_id(km_span wrapped, km_span *out) {
    if (wrapped.len < HEADER_BYTES + KM_AEAD_EXTRA_BYTES || wrapped.len > max_bytes_of(wrapped.data[0]))
        return km_fail(KM_DATA_LOSS, "a wrapped key is damaged: it has %zu bytes", wrapped.len);
    if (wrapped.data[0] < KM_WRAP_FORMAT || wrapped.data[0] > KM_WRAP_FORMAT_OBJECT)
        return km_fail(KM_DATA_LOSS, "a wrapped key has format %u: it is damaged, or from a newer Keymill",
                       wrapped.data[0]);
    *out = (km_span){wrapped.data + 1, KM_ID_BYTES};
    return KM_SUCCESS;
}

static KM_RESULT take_part(km_span *in, km_buffer *out) {
    uint32_t len = 0;
    km_span part = {0};
    KM_TRY(km_span_take_u32(in, "wrapped key", &len));
    KM_TRY(km_span_take(in, len, "wrapped key", &part));
    // The copy has no spare room, because a worker keeps tens of thousands of these.
    km_buffer_free(out);
    if (part.len > 0)
        *out = (km_buffer){.data = km_secret_copy(part).data, .len = part.len, .capacity = part.len};
    return KM_SUCCESS;
}

km_status km_unwrap(const km_wrapping_key *wrapping_key, const Pb__WrappedVersion *version, km_material *out) {
    km_span wrapped = km_pb_span(version->wrapped), id = {0};
    KM_TRY(km_wrap_wrapping_key_id(wrapped, &id));
    KM_AUTO(km_buffer) binding = {0};
    KM_TRY(put_binding(wrapping_key, version, &binding));

    KM_AUTO(km_buffer) plaintext = {0};
    km_status opened =
        km_aead_open(wrapping_key->key, km_buffer_span(&binding), km_span_from(wrapped, HEADER_BYTES), &plaintext);
    if (opened.code == KM_INVALID || !km_span_equal(id, wrapping_key->id) || wrapped.data[0] != km_wrap_format(version))
        return km_fail(KM_DATA_LOSS,
                       "key version %u does not unwrap: its row was changed, or belongs to another key or cluster; "
                       "run 'kmsctl doctor'",
                       version->number);
    KM_TRY(opened);

    km_span parts = km_buffer_span(&plaintext);
    KM_TRY(take_part(&parts, &out->key));
    KM_TRY(take_part(&parts, &out->hmac_key));
    KM_TRY(take_part(&parts, &out->public_key));
    return version->is_object ? take_part(&parts, &out->encoded) : KM_SUCCESS;
}
