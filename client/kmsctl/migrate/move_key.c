#include "client/kmsctl/migrate/move_key.h"

#include "client/kmsctl/cli/backoff.h"
#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/migrate/certificate_chains.h"
#include "client/kmsctl/migrate/cross_check.h"
#include "client/kmsctl/migrate/transfer.h"
#include "common/crypto/key_family.h"
#include "common/objects/object_use.h"

typedef struct {
    const km_migration *migration;
    km_source_key source;
    km_move_report *report;
} key_move;

#define TEXT(run, ...) km_arena_printf(&(run)->migration->cli->arena, __VA_ARGS__)

static void warn(const key_move *run, const char *warning) {
    if (run->report->warning_count == KM_MAX_MOVE_WARNINGS)
        km_panic("a key's report has too many warnings");
    run->report->warnings[run->report->warning_count++] = warning;
}

static const char *copy_command(const key_move *run) {
    return TEXT(run, "'kmsctl migrate vault %s --as NEW_NAME'", run->source.name);
}

// The remedy is longer than a status can hold, so it goes into the report.
static KM_RESULT conflict(const key_move *run, const char *cause) {
    run->report->detail = TEXT(run,
                               "%s. Keep both keys, since each may be the only one that opens some data; %s copies "
                               "Vault's under another name",
                               cause, copy_command(run));
    return km_fail(KM_EXISTS, "%s", cause);
}

static KM_RESULT histories_differ(const key_move *run, uint32_t version) {
    return conflict(run, TEXT(run,
                              "both sides have rotated, so from version %u on Vault and Keymill have different "
                              "material under the same numbers",
                              version));
}

// *out stays NULL if Keymill has no key of that name.
static KM_RESULT find_existing(const key_move *run, const Pb__Key **out) {
    Pb__DescribeKeyRequest request = PB__DESCRIBE_KEY_REQUEST__INIT;
    request.key = run->source.keymill_name;
    Pb__DescribeKeyResponse *response = NULL;
    km_status status = km_backoff_call(run->migration->cli, KM_METHOD_DESCRIBE_KEY, &request, &response);
    if (status.code == KM_OK)
        *out = response->key;
    return status.code == KM_NOT_FOUND ? KM_SUCCESS : status;
}

// Vault does not encrypt, sign or compute an HMAC with an older version.
static uint32_t first_checkable_version(const km_source_key *source) {
    return KM_MAX(source->min_decryption_version, source->min_encryption_version);
}

static KM_RESULT check_copied(const key_move *run, uint32_t first) {
    uint32_t checked = 0;
    const Pb__Key *copy = NULL;
    km_status status = run->source.type->is_asymmetric ? find_existing(run, &copy) : KM_SUCCESS;
    if (status.code == KM_OK)
        status =
            km_cross_check(run->migration->cli->client, &run->source, copy,
                           KM_MAX(first, first_checkable_version(&run->source)), run->source.latest_version, &checked);
    run->report->checked_versions += checked;
    if (status.code != KM_OK)
        return km_fail(status.code, "it was copied, but its check failed: %.200s", status.message);
    return KM_SUCCESS;
}

static KM_RESULT copy_key(const key_move *run) {
    const km_source_key *source = &run->source;
    KM_TRY(km_source_key_check_exportable(source));
    uint32_t first = km_source_key_first_version(source);
    if (first > KM_MAX(source->min_available_version, 1))
        run->report->detail =
            TEXT(run, "versions below %u stay behind: %s", first,
                 source->type->family->read_vault_backup
                     ? "without allow_plaintext_backup Vault hides them"
                     : "Keymill cannot read a backup of this type, so lower min_decryption_version in Vault first");
    run->report->result = run->migration->dry_run ? "would move" : "moved";
    if (run->migration->dry_run)
        return KM_SUCCESS;

    Pb__ImportKeyRequest *request = NULL;
    KM_TRY(km_source_key_take(source, run->migration->import_key, &request));
    if (run->migration->lock) {
        request->exportable = false;
        request->plaintext_backup_allowed = false;
    }
    KM_TRY(km_transfer_key(run->migration->cli, request, source->arena));
    return check_copied(run, first);
}

// The first number from `from` on that the key lacks. A restore leaves such gaps.
static uint32_t first_missing_version(const Pb__Key *key, uint32_t from) {
    for (size_t i = 0; i < key->n_versions; i++)
        if (key->versions[i]->number == from)
            from++;
    return from;
}

// Tries every version that both sides have and still use. There may be none.
static KM_RESULT compare_versions(const key_move *run, const Pb__Key *existing) {
    const km_source_key *source = &run->source;
    if (km_key_is_object(existing) || strcmp(existing->type, source->type->name) != 0 ||
        !existing->derived != !source->derived || !existing->convergent != !source->convergent)
        return conflict(run, "another key has this name in Keymill");
    uint32_t first = KM_MAX(first_checkable_version(source), existing->min_decryption_version);
    if (source->type->uses & KM_USE_SIGN)
        first = KM_MAX(first, existing->min_encryption_version);
    uint32_t last = KM_MIN(source->latest_version, existing->latest_version);
    uint32_t missing = first_missing_version(existing, first);

    uint32_t *checked = &run->report->checked_versions;
    km_status status =
        km_cross_check(run->migration->cli->client, source, existing, first, KM_MIN(last, missing - 1), checked);
    if (status.code == KM_DATA_LOSS && *checked > 0)
        return histories_differ(run, first + *checked);
    if (status.code == KM_DATA_LOSS)
        return conflict(run, TEXT(run, "another key has this name in Keymill%s (%s)",
                                  first > 1 ? ", or both sides have rotated" : "", status.message));
    KM_TRY(status);
    if (missing <= last)
        return conflict(run,
                        TEXT(run, "Keymill's key has skipped version %u, and a number is never used twice", missing));
    // An older version may still decrypt in Vault, with a private key that it got after it was copied.
    return km_cross_check_public_keys(source, existing, source->min_decryption_version, KM_MIN(first - 1, last));
}

// The cluster compares its latest version with Vault's once more, so this is safe even if no version could be tried.
static KM_RESULT add_later_versions(const key_move *run, const Pb__Key *existing) {
    const km_source_key *source = &run->source;
    uint32_t latest = existing->latest_version;
    if (latest < km_source_key_first_version(source))
        return conflict(run, TEXT(run,
                                  "Keymill's key ends at version %u, which Vault no longer gives out, so the two "
                                  "cannot be compared",
                                  latest));
    KM_TRY(km_source_key_check_exportable(source));
    if (!run->migration->dry_run) {
        Pb__ImportKeyRequest *request = NULL;
        KM_TRY(km_source_key_take(source, run->migration->import_key, &request));
        km_status status = km_transfer_later_versions(run->migration->cli, request, latest);
        if (status.code == KM_PRECONDITION)
            return conflict(run, TEXT(run, "%s", status.message));
        KM_TRY(status);
        KM_TRY(check_copied(run, latest + 1));
    }
    run->report->result = run->migration->dry_run ? "would update" : "updated";
    run->report->added_versions = source->latest_version - latest;
    run->report->detail = TEXT(run, "from version %u to %u", latest, source->latest_version);
    return KM_SUCCESS;
}

static void warn_of_differences(const key_move *run, const Pb__Key *existing) {
    const km_source_key *source = &run->source;
    if (existing->latest_version > source->latest_version)
        warn(run, TEXT(run,
                       "Keymill has rotated it to version %u, and Vault has nothing past version %u; if Vault "
                       "rotates it too, the two keys will differ",
                       existing->latest_version, source->latest_version));
    if (existing->min_available_version > km_source_key_first_version(source))
        warn(run, TEXT(run, "Vault has versions below %u, which Keymill's key lacks; %s copies the key with them",
                       existing->min_available_version, copy_command(run)));
    if (existing->min_decryption_version != source->min_decryption_version ||
        existing->min_encryption_version != source->min_encryption_version ||
        existing->rotation_period_seconds != source->rotation_period_seconds)
        warn(run, "its minimum versions or its rotation period differ from Vault's, and stay as they are; "
                  "'kmsctl key update' changes them");
}

static KM_RESULT update_key(const key_move *run, const Pb__Key *existing) {
    KM_TRY(compare_versions(run, existing));
    if (existing->latest_version < run->source.latest_version)
        KM_TRY(add_later_versions(run, existing));
    else if (run->report->checked_versions == 0)
        return conflict(run, "no version is still in use on both sides, so the two keys cannot be compared");
    else
        run->report->result = "already there";
    warn_of_differences(run, existing);
    return KM_SUCCESS;
}

static void warn_of_rotation(const key_move *run, const Pb__Key *existing) {
    uint64_t vault_period = run->source.rotation_period_seconds;
    uint64_t keymill_period = existing ? existing->rotation_period_seconds : vault_period;
    if (!vault_period && !keymill_period)
        return;

    const char *who = "both sides will rotate it by themselves";
    if (!keymill_period)
        who = "Vault rotates it by itself";
    else if (!vault_period)
        who = "Keymill rotates it by itself";
    warn(run, TEXT(run,
                   "%s, and a version that one side makes is unknown to the other. While both are in use, set "
                   "auto_rotate_period=0 in Vault and run 'kmsctl key update %s --rotation-period 0'",
                   who, run->source.keymill_name));
}

static KM_RESULT read_and_move(key_move *run, km_arena *arena) {
    km_move_report *report = run->report;
    KM_TRY(km_source_key_read(run->migration->vault, report->name, report->keymill_name, arena, &run->source));
    report->type = run->source.type->name;
    report->versions = run->source.latest_version - km_source_key_first_version(&run->source) + 1;

    const Pb__Key *existing = NULL;
    KM_TRY(find_existing(run, &existing));
    KM_TRY(existing ? update_key(run, existing) : copy_key(run));
    warn_of_rotation(run, existing);
    if (run->migration->dry_run)
        return KM_SUCCESS;

    // The key is whole without its chains, so a token that lacks the grant for them still moves it.
    km_status copied = km_move_certificate_chains(run->migration->cli, &run->source, existing);
    if (copied.code != KM_OK)
        warn(run, TEXT(run, "its certificate chains are not all carried over: %s", copied.message));
    return KM_SUCCESS;
}

km_status km_move_key(const km_migration *migration, const char *name, const char *keymill_name,
                      km_move_report *report) {
    KM_AUTO(km_arena) arena = {0};
    *report = (km_move_report){.name = name, .keymill_name = keymill_name, .type = "", .detail = ""};
    key_move run = {.migration = migration, .report = report};
    km_status status = read_and_move(&run, &arena);
    if (status.code == KM_OK)
        return KM_SUCCESS;
    report->failed = true;
    report->result = "failed";
    if (!km_span_starts_with(km_span_of(report->detail), status.message))
        report->detail = TEXT(&run, "%s", status.message);
    return status;
}
