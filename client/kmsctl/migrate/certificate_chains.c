#include "client/kmsctl/migrate/certificate_chains.h"

#include "client/kmsctl/cli/backoff.h"

static bool lacks_chain(const Pb__Key *existing, uint32_t number) {
    if (!existing || number > existing->latest_version)
        return true;
    for (size_t i = 0; i < existing->n_versions; i++)
        if (existing->versions[i]->number == number)
            return !*existing->versions[i]->certificate_chain_pem;
    return false;
}

km_status km_move_certificate_chains(km_cli *cli, const km_source_key *key, const Pb__Key *existing) {
    KM_JSON_EACH(version, km_json_get(key->description, "keys")) {
        km_span chain = km_json_string(km_json_get(version, "certificate_chain"));
        uint64_t number = 0;
        if (chain.len == 0 || !km_span_to_u64(version->name, &number) || !lacks_chain(existing, (uint32_t)number))
            continue;
        Pb__SetCertificateChainRequest request = PB__SET_CERTIFICATE_CHAIN_REQUEST__INIT;
        request.key = key->keymill_name;
        request.key_version = (uint32_t)number;
        request.certificate_chain_pem = (const char *)chain.data;
        Pb__SetCertificateChainResponse *response = NULL;
        KM_TRY(km_backoff_rpc(cli->client, KM_METHOD_SET_CERTIFICATE_CHAIN, &request, key->arena, &response));
    }
    return KM_SUCCESS;
}
