#include "client/pkcs11/objects/key_objects.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include "client/pkcs11/objects/der_parts.h"
#include "client/pkcs11/objects/stored_attributes.h"
#include "common/crypto/certificate_pem.h"
#include "common/crypto/public_pem.h"
#include "common/formats/encoding.h"
#include "common/objects/object_use.h"

#define MASK(bit) KM_KMIP_CRYPTOGRAPHIC_USAGE_MASK_##bit

typedef struct {
    const Pb__Key *key;
    km_ck_stored stored;
    uint32_t labelled_version;
    km_arena *arena;
    km_ck_drafts drafts;
} conversion;

// ---- What a key has

km_span km_ck_linked_key(const Pb__Key *key, uint32_t link_type) {
    for (size_t i = 0; i < key->n_attributes; i++) {
        const Pb__Attribute *link = key->attributes[i];
        if (km_attribute_is_link(link, link_type))
            return km_attribute_value_bytes(km_attribute_field(link, KM_TAG_LINKED_OBJECT_IDENTIFIER));
    }
    return (km_span){0};
}

km_span km_ck_version_public_key(const Pb__KeyVersion *version, km_arena *arena) {
    km_span der = {0};
    bool has_one = *version->public_key_pem && km_public_pem_to_der(version->public_key_pem, arena, &der).code == KM_OK;
    return has_one ? der : (km_span){0};
}

// Returns how many certificates there are before the end, or before one that is malformed.
static size_t read_chain(const char *pem, km_arena *arena, km_span out[KM_MAX_CHAIN_CERTIFICATES]) {
    if (!*pem)
        return 0;
    KM_OPENSSL(BIO) text = BIO_new_mem_buf(pem, -1);
    if (!text)
        km_panic("out of memory");

    size_t count = 0;
    uint8_t *der = NULL;
    long len = 0;
    ERR_set_mark();
    while (count < KM_MAX_CHAIN_CERTIFICATES && PEM_bytes_read_bio(&der, &len, NULL, PEM_STRING_X509, text, NULL, "")) {
        km_ck_certificate_parts parts;
        out[count] = km_arena_copy(arena, (km_span){der, (size_t)len});
        OPENSSL_free(der);
        if (!km_ck_certificate_split(out[count], &parts))
            break;
        count++;
    }
    ERR_pop_to_mark();
    return count;
}

km_span km_ck_key_certificate(const Pb__Key *key, km_arena *arena) {
    km_span chain[KM_MAX_CHAIN_CERTIFICATES];
    bool is_certificate = strcmp(key->type, KM_CERTIFICATE_KEY_TYPE) == 0 && key->n_versions == 1;
    return is_certificate && read_chain(key->versions[0]->certificate_chain_pem, arena, chain) ? chain[0]
                                                                                               : (km_span){0};
}

static unsigned flags_of_usage_mask(const Pb__Key *key) {
    static const struct {
        uint32_t mask;
        unsigned flag;
    } uses[] = {
        {.mask = MASK(SIGN) | MASK(MAC_GENERATE), .flag = KM_CK_NO_SIGN},
        {.mask = MASK(VERIFY) | MASK(MAC_VERIFY), .flag = KM_CK_NO_VERIFY},
        {.mask = MASK(ENCRYPT), .flag = KM_CK_NO_ENCRYPT},
        {.mask = MASK(DECRYPT), .flag = KM_CK_NO_DECRYPT},
    };
    uint32_t mask = km_key_is_object(key) ? km_object_use_of(key).usage_mask : UINT32_MAX;
    unsigned flags = 0;
    for (size_t i = 0; i < KM_COUNT(uses); i++)
        flags |= mask & uses[i].mask ? 0 : uses[i].flag;
    return flags;
}

// ---- Labels and IDs

static bool is_shown(const Pb__Key *key, const Pb__KeyVersion *version) {
    return version->number >= key->min_decryption_version;
}

static uint32_t choose_labelled_version(const Pb__Key *key, uint32_t stored_version, uint32_t certified_version) {
    uint32_t chosen = key->primary_version;
    for (size_t i = 0; i < key->n_versions; i++) {
        const Pb__KeyVersion *version = key->versions[i];
        if (!is_shown(key, version))
            continue;
        if (version->number == stored_version)
            return stored_version;
        if (version->number == certified_version || *version->certificate_chain_pem)
            chosen = version->number;
    }
    return chosen;
}

static km_span either(km_span preferred, km_span otherwise) {
    return preferred.len > 0 ? preferred : otherwise;
}

static km_span default_label(const Pb__Key *key) {
    const Pb__Attribute *name = km_key_is_object(key) ? km_attributes_find(KM_ATTRIBUTES_OF(key), KM_TAG_NAME) : NULL;
    return either(km_attribute_value_bytes(km_attribute_field(name, KM_TAG_NAME_VALUE)), km_span_of(key->name));
}

static km_span default_id(const conversion *job, km_span version_label) {
    km_span private_key = km_ck_linked_key(job->key, KM_KMIP_LINK_TYPE_PRIVATE_KEY_LINK);
    if (!km_key_is_object(job->key) || private_key.len == 0 || private_key.len > KM_MAX_NAME_BYTES)
        return version_label;
    return km_ck_version_label(km_arena_text(job->arena, private_key), 1, job->arena);
}

// The stored attributes pass to no other version when their own is retired.
static bool has_stored_attributes(const conversion *job, uint32_t number) {
    return number == (job->stored.version ? job->stored.version : job->labelled_version);
}

// ---- Objects

// What all the objects of a version have in common.
static km_ck_object draft_of_version(const conversion *job, uint32_t number) {
    const Pb__Key *key = job->key;
    km_span version_label = km_ck_version_label(key->name, number, job->arena);
    km_ck_object draft = {.identity.version = number,
                          .flags = job->stored.flags | flags_of_usage_mask(key),
                          .on_token = true,
                          .extractable = key->exportable,
                          .destroyable = key->deletion_allowed && key->n_versions == 1,
                          .generated = !key->imported,
                          .is_keymill_object = km_key_is_object(key),
                          .key_name = km_span_of(key->name),
                          .id = default_id(job, version_label),
                          .label = number == job->labelled_version ? default_label(key) : version_label,
                          .version_label = version_label};
    km_hex_parse(km_span_of(key->id), draft.identity.key_id);
    if (has_stored_attributes(job, number)) {
        draft.id = either(job->stored.id, draft.id);
        draft.label = either(job->stored.label, draft.label);
        draft.subject = job->stored.subject;
    }
    return draft;
}

static km_ck_object *add(conversion *job, const km_ck_object *draft, CK_OBJECT_CLASS object_class) {
    km_ck_object *added = &job->drafts.items[job->drafts.count++];
    *added = *draft;
    added->identity.object_class = object_class;
    if (object_class != CKO_SECRET_KEY)
        added->flags &= ~(unsigned)KM_CK_READABLE;
    return added;
}

// The first certificate has the key's label and ID. The others must not, or applications would take them for the key's.
static void add_chain(conversion *job, const Pb__KeyVersion *version, const km_ck_object *of_version) {
    km_span chain[KM_MAX_CHAIN_CERTIFICATES];
    size_t count = read_chain(version->certificate_chain_pem, job->arena, chain);
    for (size_t i = 0; i < count; i++) {
        km_ck_object *certificate = add(job, of_version, CKO_CERTIFICATE);
        certificate->identity.chain_place = (uint32_t)i + 1;
        certificate->destroyable = false;
        certificate->value = chain[i];
        if (i > 0)
            certificate->id = certificate->label = certificate->version_label =
                km_span_of(km_arena_printf(job->arena, "%s:v%u:%zu", job->key->name, version->number, i + 1));
    }
}

static void add_pair(conversion *job, const Pb__KeyVersion *version, km_ck_object *draft) {
    km_ck_public_parts parts;
    draft->value = km_ck_version_public_key(version, job->arena);
    if (!km_ck_public_key_split(draft->kind, draft->value, &parts))
        return;
    if (!version->public_only)
        add(job, draft, CKO_PRIVATE_KEY);

    bool is_stored = has_stored_attributes(job, version->number);
    bool is_hidden = is_stored && draft->flags & KM_CK_NO_PUBLIC_OBJECT;
    bool is_apart = draft->is_keymill_object && !version->public_only &&
                    km_ck_linked_key(job->key, KM_KMIP_LINK_TYPE_PUBLIC_KEY_LINK).len > 0;
    if (!is_hidden && !is_apart)
        add(job, draft, CKO_PUBLIC_KEY)->label =
            is_stored ? either(job->stored.public_label, draft->label) : draft->label;
}

static void add_version(conversion *job, const Pb__KeyVersion *version, const km_ck_key_kind *kind) {
    const km_ck_object of_version = draft_of_version(job, version->number);
    km_ck_object key = of_version;
    key.kind = kind;
    key.type = km_ck_key_kind_type(kind);
    if (key.type->is_asymmetric) {
        add_pair(job, version, &key);
        add_chain(job, version, &of_version);
    } else {
        key.secret_bytes = job->key->size_bytes ? job->key->size_bytes : key.type->key_bytes;
        add(job, &key, CKO_SECRET_KEY);
    }
}

km_ck_drafts km_ck_key_objects(const Pb__Key *key, uint32_t certified_version, km_arena *arena) {
    if (key->state != PB__KEY_STATE__KEY_STATE_ENABLED || key->derived || strlen(key->id) != 2 * (size_t)KM_ID_BYTES)
        return (km_ck_drafts){0};
    conversion job = {.key = key, .stored = km_ck_stored_read(key, arena), .arena = arena};
    job.labelled_version = choose_labelled_version(key, job.stored.version, certified_version);
    size_t most = 0;
    for (size_t i = 0; i < key->n_versions; i++)
        most += 2 + (*key->versions[i]->certificate_chain_pem ? KM_MAX_CHAIN_CERTIFICATES : 0);
    job.drafts.items = KM_ARENA_NEW(arena, km_ck_object, most);

    km_span certificate = km_ck_key_certificate(key, arena);
    if (certificate.len > 0) {
        km_ck_object draft = draft_of_version(&job, key->versions[0]->number);
        add(&job, &draft, CKO_CERTIFICATE)->value = certificate;
    }

    const km_ck_key_kind *kind = km_ck_key_kind_named(key->type);
    for (size_t i = 0; kind && i < key->n_versions; i++)
        if (is_shown(key, key->versions[i]))
            add_version(&job, key->versions[i], kind);
    return job.drafts;
}
