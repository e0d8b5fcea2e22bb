// Checks the issuers, the secrets of AppRoles, and the index of KMIP names.
#include "client/kmsctl/offline/doctor/doctor.h"
#include "store/issuers.h"
#include "store/kmip_names.h"
#include "store/role_secrets.h"

km_status km_doctor_check_issuers(km_doctor *doctor) {
    KM_AUTO(km_arena) arena = {0};
    const char **names;
    size_t count;
    KM_TRY(km_store_list_issuer_names(doctor->offline->store, &arena, &names, &count));
    for (size_t i = 0; i < count; i++) {
        km_stored_issuer stored;
        km_status status = km_store_read_issuer(doctor->offline->store, names[i], &arena, &stored);
        if (status.code == KM_DATA_LOSS) {
            km_doctor_report(doctor, KM_FINDING_PROBLEM, "%s", status.message);
            continue;
        }
        KM_TRY(status);
        if (*stored.fault)
            km_doctor_report(doctor, KM_FINDING_WARNING, "issuer %s: %s", names[i], stored.fault);
    }
    return KM_SUCCESS;
}

km_status km_doctor_check_role_secrets(km_doctor *doctor, const char *namespace, const char *role) {
    KM_AUTO(km_arena) arena = {0};
    km_stored_role_secret *secrets;
    size_t count;
    KM_TRY(km_store_list_role_secrets(doctor->offline->store, namespace, role, &arena, &secrets, &count));
    for (size_t i = 0; i < count; i++)
        if (!secrets[i].secret)
            km_doctor_report(doctor, KM_FINDING_PROBLEM,
                             "namespace %s: the secret %.64s of the role '%s' fails authentication; revoke it",
                             namespace, secrets[i].accessor, role);
    return KM_SUCCESS;
}

km_status km_doctor_check_kmip_names(km_doctor *doctor, const char *namespace, const Pb__Role *role) {
    bool agree = false;
    KM_TRY(km_store_kmip_names_agree(doctor->offline->store, namespace, role->name, role->kmip, &agree));
    if (!agree)
        km_doctor_report(doctor, KM_FINDING_PROBLEM,
                         "namespace %s: the index of KMIP names disagrees with the role '%s'; put it again", namespace,
                         role->name);
    return KM_SUCCESS;
}
