// The table of experiments, in the order in which they run.
#include "bench/experiments/experiment.h"

const km_experiment *const km_experiments[] = {
    &km_experiment_fronts,       &km_experiment_vault,   &km_experiment_kmip,
    &km_experiment_pkcs11,       &km_experiment_sandbox, &km_experiment_audit,
    &km_experiment_tls,          &km_experiment_mixed,   &km_experiment_overload,
    &km_experiment_keys,         &km_experiment_history, &km_experiment_payloads,
    &km_experiment_coordinators, &km_experiment_nodes,   &km_experiment_card_nodes,
    &km_experiment_alpha,        &km_experiment_cards,   NULL,
};
