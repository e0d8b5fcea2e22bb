// The login that the KMIP port makes for a client whose certificate it has verified. KMIP cannot name a namespace or a
// role, so the certificate must match the binding of exactly one role in the cluster.
#include "common/base/name.h"
#include "common/net/tls/certificate.h"
#include "coordinator/control/access/principals.h"
#include "coordinator/control/login/admission.h"
#include "store/documents.h"
#include "store/kmip_names.h"
#include "store/revoked_certificates.h"

// For the audit log, from which an operator learns what to bind.
static const char *describe(const km_certificate_identity *certificate, km_arena *arena) {
    if (*certificate->names)
        return km_arena_printf(arena, "the names '%s'", certificate->names);
    if (*certificate->common_name)
        return km_arena_printf(arena, "the common name '%s'", certificate->common_name);
    return km_arena_printf(arena, "no usable name, and the fingerprint %s", certificate->fingerprint);
}

// *out is NULL if the binding does not match.
static KM_RESULT find_principal(const Pb__KmipBinding *binding, const km_certificate_identity *certificate,
                                km_arena *arena, const char **out) {
    *out = NULL;
    if (km_names_include(binding->common_names, binding->n_common_names, certificate->common_name))
        return km_principal_of_issuer(KM_PRINCIPAL_KMIP_CN, "", km_span_of(certificate->common_name), arena, out);
    km_span name = km_first_matching_name(binding->certificate_names, binding->n_certificate_names, certificate->names);
    return name.len > 0 ? km_principal_of_issuer(KM_PRINCIPAL_KMIP_SAN, "", name, arena, out) : KM_SUCCESS;
}

static bool is_same_role(const km_kmip_name *one, const km_kmip_name *other) {
    return strcmp(one->namespace, other->namespace) == 0 && strcmp(one->role, other->role) == 0;
}

static KM_RESULT find_role(km_handler_context *context, const km_kmip_name **out) {
    const km_certificate_identity *certificate = context->kmip_certificate;
    km_kmip_name *rows = NULL;
    size_t count = 0;
    KM_TRY(km_store_find_kmip_names(context->store, certificate->names, certificate->common_name, context->arena, &rows,
                                    &count));

    const km_kmip_name *found = NULL;
    for (const km_kmip_name *row = rows; row < rows + count; row++) {
        if (row->is_pattern && km_first_matching_name(&row->name, 1, certificate->names).len == 0)
            continue;
        if (found && !is_same_role(found, row))
            return km_fail(KM_DENIED, "permission denied: both %s/%s and %s/%s bind the KMIP certificate with %s",
                           found->namespace, found->role, row->namespace, row->role,
                           describe(certificate, context->arena));
        found = row;
    }
    if (!found)
        return km_fail(KM_DENIED, "permission denied: no role binds the KMIP certificate with %s",
                       describe(certificate, context->arena));
    *out = found;
    return KM_SUCCESS;
}

km_status km_admit_kmip_certificate(km_handler_context *context, km_admission *admission) {
    const km_certificate_identity *certificate = context->kmip_certificate;
    KM_AUTO(km_transaction) snapshot = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_SNAPSHOT, &snapshot));
    KM_TRY(km_store_check_not_revoked(context->store, certificate->fingerprint));

    const km_kmip_name *found = NULL;
    Pb__Role *role = NULL;
    const char *principal = NULL;
    KM_TRY(find_role(context, &found));
    KM_TRY(
        km_store_read_document(context->store, KM_DOCUMENT_ROLE, found->namespace, found->role, context->arena, &role));
    if (role->kmip)
        KM_TRY(find_principal(role->kmip, certificate, context->arena, &principal));
    if (!principal)
        return km_fail(KM_DATA_LOSS, "the index of KMIP names disagrees with the role %s/%s; write that role again",
                       found->namespace, found->role);

    context->namespace = found->namespace;
    admission->role = role;
    admission->principal = principal;
    admission->credential =
        km_arena_printf(context->arena, "kmip_scope=%s certificate=%s", role->kmip->scope, certificate->fingerprint);
    return KM_SUCCESS;
}
