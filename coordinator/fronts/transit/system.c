// The routes under sys/ that clients call before they use a mount. "Sealed" here means not ready to serve.
#include "common/base/clock.h"
#include "coordinator/fronts/transit/routes.h"

#define OWN_VERSION KM_VERSION "+keymill"
// Terraform's provider takes the version for Vault's, and below this one it drops a key's key_size without a word.
#define VAULT_API_VERSION "1.12.0+keymill"

static km_buffer *begin_state(km_exchange *exchange, const km_state_query *state, const char *version) {
    const km_readiness *readiness = &state->readiness;
    km_buffer *out = km_exchange_begin_reply(exchange);
    km_json_put_bool(out, "initialized", true);
    km_json_put_bool(out, "sealed", !readiness->serving);
    km_json_put_text(out, "keymill_state", readiness->state);
    if (readiness->cause.code != KM_OK) {
        km_json_begin_array(out, "warnings");
        km_json_put_text(out, NULL, readiness->cause.message);
        km_json_end_array(out);
    }
    km_json_put_text(out, "version", version);
    km_json_put_text(out, "cluster_name", "keymill");
    km_json_put_text(out, "cluster_id", state->cluster_id);
    return out;
}

static KM_RESULT show_health(km_exchange *exchange, const km_status *outcome, const void *response) {
    KM_TRY(*outcome);
    const km_state_query *state = response;
    bool sealed = !state->readiness.serving;
    uint64_t status = sealed ? 503 : 200;
    km_span chosen = km_http_query(exchange->request, sealed ? "sealedcode" : "activecode");
    if (chosen.len > 0 && (!km_span_to_u64(chosen, &status) || status < 200 || status > 599 || status == 304))
        return km_fail(KM_INVALID, "activecode and sealedcode must be HTTP statuses from 200 to 599");
    km_buffer *out = begin_state(exchange, state, OWN_VERSION);
    km_json_put_bool(out, "standby", false);
    km_json_put_bool(out, "performance_standby", false);
    km_json_put_text(out, "replication_performance_mode", "disabled");
    km_json_put_text(out, "replication_dr_mode", "disabled");
    km_json_put_int(out, "replication_primary_canary_age_ms", 0);
    km_json_put_bool(out, "enterprise", false);
    km_json_put_int(out, "echo_duration_ms", 0);
    km_json_put_int(out, "clock_skew_ms", 0);
    km_json_put_int(out, "server_time_utc", km_unix_us() / KM_US_PER_SECOND);
    return km_exchange_reply(exchange, (unsigned)status);
}

static KM_RESULT read_health(km_exchange *exchange) {
    return km_exchange_query_state(exchange, show_health);
}

static KM_RESULT reply_with_seal_status(km_exchange *exchange, const char *version) {
    km_buffer *out = begin_state(exchange, exchange->work, version);
    km_json_put_text(out, "type", "keymill");
    km_json_put_int(out, "t", 1);
    km_json_put_int(out, "n", 1);
    km_json_put_int(out, "progress", 0);
    km_json_put_text(out, "nonce", "");
    km_json_put_text(out, "build_date", "");
    km_json_put_bool(out, "migration", false);
    km_json_put_bool(out, "recovery_seal", false);
    km_json_put_text(out, "storage_type", "postgresql");
    return km_exchange_reply(exchange, 200);
}

// Programs written for release 1.0.0 read Keymill's own version here. The provider asks with a child token, which none
// of them can have, so only such a token is told the other version. A token that is not valid is no failure on this
// route.
static KM_RESULT show_seal_status_to_caller(km_exchange *exchange, const km_status *outcome, const void *response) {
    bool is_child = outcome->code == KM_OK && ((const Pb__DescribeSelfResponse *)response)->token->ends_with_parent;
    return reply_with_seal_status(exchange, is_child ? VAULT_API_VERSION : OWN_VERSION);
}

static KM_RESULT show_seal_status(km_exchange *exchange, const km_status *outcome, const void *response) {
    KM_TRY(*outcome);
    const km_state_query *state = response;
    exchange->work = (void *)state;
    if (state->readiness.serving && km_transit_token(exchange->request).len > 0)
        return km_exchange_authenticate(exchange, show_seal_status_to_caller);
    return reply_with_seal_status(exchange, OWN_VERSION);
}

static KM_RESULT read_seal_status(km_exchange *exchange) {
    return km_exchange_query_state(exchange, show_seal_status);
}

// Every coordinator serves, so there is no leader for a client to look for.
static KM_RESULT show_leader(km_exchange *exchange) {
    km_buffer *out = km_exchange_begin_reply(exchange);
    km_json_put_bool(out, "ha_enabled", false);
    km_json_put_bool(out, "is_self", false);
    km_json_put_text(out, "active_time", "0001-01-01T00:00:00Z"); // Go's zero time.
    km_json_put_text(out, "leader_address", "");
    km_json_put_text(out, "leader_cluster_address", "");
    km_json_put_bool(out, "performance_standby", false);
    km_json_put_int(out, "performance_standby_last_remote_wal", 0);
    return km_exchange_reply(exchange, 200);
}

static KM_RESULT show_init(km_exchange *exchange) {
    km_json_put_bool(km_exchange_begin_reply(exchange), "initialized", true);
    return km_exchange_reply(exchange, 200);
}

static void put_mount(km_buffer *out, const char *name, km_arena *arena) {
    km_json_put_text(out, "type", "transit");
    km_json_put_text(out, "description", "Keymill");
    km_json_put_text(out, "accessor", km_arena_printf(arena, "transit_%s", name));
    km_json_begin_object(out, "config");
    km_json_put_int(out, "default_lease_ttl", 0);
    km_json_put_int(out, "max_lease_ttl", 0);
    km_json_put_bool(out, "force_no_cache", false);
    km_json_end_object(out);
    km_json_put_raw(out, "\"options\":{}");
    km_json_put_text(out, "uuid", "");
    km_json_put_text(out, "plugin_version", "");
    km_json_put_text(out, "running_plugin_version", "v" OWN_VERSION);
    km_json_put_text(out, "running_sha256", "");
    km_json_put_text(out, "deprecation_status", "supported");
    km_json_put_bool(out, "local", false);
    km_json_put_bool(out, "seal_wrap", false);
    km_json_put_bool(out, "external_entropy_access", false);
}

// One mount's members, or all mounts by their paths.
static void put_mounts(km_buffer *out, km_exchange *exchange) {
    if (*exchange->parts[0]) {
        put_mount(out, exchange->parts[0], &exchange->sequence.arena);
        return;
    }
    for (const char *const *mount = exchange->transit->mounts; *mount; mount++) {
        km_json_begin_object(out, km_arena_printf(&exchange->sequence.arena, "%s/", *mount));
        put_mount(out, *mount, &exchange->sequence.arena);
        km_json_end_object(out);
    }
}

static KM_RESULT show_mounts(km_exchange *exchange, const km_status *outcome, const void *response) {
    (void)response;
    KM_TRY(*outcome);
    put_mounts(km_exchange_begin_reply(exchange), exchange); // Older clients read the top level.
    put_mounts(km_exchange_begin_section(exchange, "data"), exchange);
    return km_exchange_reply_section(exchange, 200);
}

static KM_RESULT read_mounts(km_exchange *exchange) {
    if (*exchange->parts[0] && !km_transit_is_mount(exchange->transit, km_span_of(exchange->parts[0])))
        return km_fail(KM_INVALID, "No secret engine mount at %.64s/", exchange->parts[0]);
    return km_exchange_authenticate(exchange, show_mounts);
}

static KM_RESULT enable_mount(km_exchange *exchange) {
    // Vault's clients recognise these words, and go on to use the mount.
    if (km_transit_is_mount(exchange->transit, km_span_of(exchange->parts[0])))
        return km_fail(KM_EXISTS, "path is already in use at %s/", exchange->parts[0]);
    return km_fail(KM_UNSUPPORTED,
                   "Keymill does not support enabling mounts; the coordinator's --vault-mount names them");
}

const km_route km_system_routes[] = {
    {.verbs = KM_VERB_READ, .pattern = "health", .start = read_health, .needs_no_token = true},
    {.verbs = KM_VERB_READ,
     .pattern = "seal-status",
     .start = read_seal_status,
     .needs_no_token = true,
     .uses_given_token = true},
    {.verbs = KM_VERB_READ, .pattern = "leader", .start = show_leader, .needs_no_token = true},
    {.verbs = KM_VERB_READ, .pattern = "init", .start = show_init, .needs_no_token = true},
    {.verbs = KM_VERB_READ, .pattern = "mounts", .start = read_mounts},
    {.verbs = KM_VERB_ANY, .pattern = "mounts/+/tune", .unsupported = "tuning mounts"},
    {.verbs = KM_VERB_READ, .pattern = "mounts/+/", .start = read_mounts},
    {.verbs = KM_VERB_READ, .pattern = "mounts/+", .start = read_mounts},
    {.verbs = KM_VERB_WRITE, .pattern = "mounts/+/", .start = enable_mount},
    {.verbs = KM_VERB_WRITE, .pattern = "mounts/+", .start = enable_mount},
    {.verbs = KM_VERB_DELETE, .pattern = "mounts/+", .unsupported = "disabling mounts"},
    {.verbs = KM_VERB_ANY, .pattern = "policy/*", .unsupported = "Vault's policies; use 'kmsctl policy'"},
    {.verbs = KM_VERB_ANY, .pattern = "policies/acl/*", .unsupported = "Vault's policies; use 'kmsctl policy'"},
    {.verbs = KM_VERB_ANY, .pattern = "seal", .unsupported = "sealing"},
    {.verbs = KM_VERB_ANY, .pattern = "wrapping/*", .unsupported = "response wrapping"},
    {0},
};
