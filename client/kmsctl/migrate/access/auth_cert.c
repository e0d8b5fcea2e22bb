// Roles for client certificates. In Vault each trusts its own authority, and in Keymill all trust --client-ca.
#include <openssl/err.h>
#include <openssl/pem.h>

#include "client/kmsctl/migrate/access/auth_method.h"
#include "common/crypto/openssl.h"

// Vault goes by the first certificate of the role to tell an authority from a single client.
static bool is_the_authority(const char *pem, const X509 *authority) {
    KM_OPENSSL(BIO) reader = BIO_new_mem_buf(pem, -1);
    KM_OPENSSL(X509) first = reader ? PEM_read_bio_X509(reader, NULL, NULL, "") : NULL;
    ERR_clear_error();
    return first && X509_cmp(first, authority) == 0;
}

static KM_RESULT check_authority(const km_role_draft *draft) {
    km_access_source *source = draft->source;
    if (!source->client_ca)
        return km_fail(KM_UNSUPPORTED, "it trusts an authority of its own; give the coordinators' with --client-ca, so "
                                       "that the two can be compared");
    for (int i = 0; i < sk_X509_num(source->client_ca); i++)
        if (!is_the_authority(km_access_field(draft->fields, "certificate"), sk_X509_value(source->client_ca, i)))
            return km_fail(KM_UNSUPPORTED, "--client-ca has an authority that is not the role's own");

    const km_json *revoked = NULL;
    KM_TRY(km_vault_list(source->vault, km_arena_printf(source->arena, "auth/%s/crls", draft->mount->path),
                         source->arena, &revoked));
    if (km_access_is_set(km_json_get(revoked, "keys")))
        return km_fail(KM_UNSUPPORTED, "its mount has lists of revoked certificates, which Keymill does not check");
    return KM_SUCCESS;
}

// A pattern with a ':' is for URIs in Keymill, and one without is for DNS names.
static void add_names(km_role_draft *draft, const km_json *patterns, bool for_uris, km_name_list *names) {
    KM_JSON_EACH(item, patterns) {
        const char *pattern = km_access_text(item);
        if (for_uris && strcmp(pattern, "*") == 0)
            pattern = "spiffe://*";
        if ((strchr(pattern, ':') != NULL) == for_uris)
            km_name_list_add(names, draft->source->arena, pattern);
        else
            km_role_note(draft, "the name '%.200s' is left out, because it would mean another in Keymill", pattern);
    }
}

static KM_RESULT admit(km_role_draft *draft) {
    static const char *const kinds[] = {"allowed_uri_sans", "allowed_dns_sans", "allowed_names"};
    KM_TRY(check_authority(draft));

    km_name_list names = {0};
    const char *kind = NULL;
    for (size_t i = 0; i < KM_COUNT(kinds); i++) {
        if (!km_access_is_set(km_json_get(draft->fields, kinds[i])))
            continue;
        if (kind)
            return km_fail(KM_UNSUPPORTED, "it needs both %s and %s to match, and in Keymill one name is enough", kind,
                           kinds[i]);
        kind = kinds[i];
        add_names(draft, km_json_get(draft->fields, kind), i == 0, &names);
    }
    if (!kind) {
        km_name_list_append(&names, draft->source->arena, "*");
        km_name_list_append(&names, draft->source->arena, "spiffe://*");
    }

    if (!kind || strcmp(kind, "allowed_names") == 0)
        km_role_note(draft, "a certificate needs a DNS name or a SPIFFE id; its common name does not count");
    km_role_note(draft, "it will also trust any authority that is added to the coordinators' --client-ca");
    draft->role->certificate_names = names.names;
    draft->role->n_certificate_names = names.count;
    return KM_SUCCESS;
}

// The options of OCSP matter only with ocsp_enabled.
static const char *const fields[] = {
    "certificate",
    "display_name",
    "allowed_names",
    "allowed_dns_sans",
    "allowed_uri_sans",
    "allowed_metadata_extensions",
    "ocsp_ca_certificates",
    "ocsp_fail_open",
    "ocsp_max_retries",
    "ocsp_query_all_servers",
    "ocsp_servers_override",
    "ocsp_this_update_max_age",
    NULL,
};

const km_auth_method km_cert_method = {.type = "cert", .folder = "certs", .fields = fields, .admit = admit};
