// Checks for unsafe ways of running a cluster.
#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/offline/doctor/doctor.h"
#include "store/durability.h"
#include "store/presence.h"
#include "store/survey.h"

enum { STALE_BACKUP_SECONDS = 7 * 24 * 3600 };

km_status km_doctor_check_backups(km_doctor *doctor) {
    int64_t age;
    KM_TRY(km_store_seconds_since(doctor->offline->store, "cluster.backup", &age));
    if (age < 0)
        km_doctor_report(doctor, KM_FINDING_WARNING, "the audit log shows none; run 'kmsctl backup'");
    else
        km_doctor_report(doctor, age > STALE_BACKUP_SECONDS ? KM_FINDING_WARNING : KM_FINDING_OK,
                         "the last one was made %s ago", km_cli_duration(doctor->cli, (uint64_t)KM_MAX(age, 1)));
    return KM_SUCCESS;
}

km_status km_doctor_check_database(km_doctor *doctor) {
    km_durability durability;
    km_database_settings settings;
    KM_TRY(km_store_read_durability(doctor->offline->store, &durability));
    KM_TRY(km_store_read_settings(doctor->offline->store, &settings));

    const struct {
        bool unsafe;
        const char *why;
    } risks[] = {
        {!durability.fsync, "fsync is off: a power cut can lose keys that were acknowledged"},
        {!settings.full_page_writes, "full_page_writes is off: a power cut can corrupt it"},
        {durability.standbys_needed == 0, "it has no synchronous standby: losing its host can lose acknowledged keys"},
        {settings.superuser, "this URL names a superuser; owning the database is enough"},
        {settings.plain_over_network, "this connection crosses the network without TLS; set sslmode=verify-full"},
    };
    for (size_t i = 0; i < KM_COUNT(risks); i++)
        if (risks[i].unsafe)
            km_doctor_report(doctor, KM_FINDING_WARNING, "%s", risks[i].why);

    if (durability.standbys_connected < durability.standbys_needed)
        km_doctor_report(doctor, KM_FINDING_WARNING,
                         "it lacks a synchronous standby (%lld connected, %lld needed): changes fail until one that "
                         "synchronous_standby_names names connects",
                         (long long)durability.standbys_connected, (long long)durability.standbys_needed);
    if (doctor->findings_of_check == 0)
        km_doctor_report(doctor, KM_FINDING_OK, "commits are durable, on a synchronous standby too");
    return KM_SUCCESS;
}

static KM_RESULT check_worker(km_doctor *doctor, const Pb__WorkerStatus *worker) {
    if (!worker->sandboxed)
        km_doctor_report(doctor, KM_FINDING_WARNING, "%s on %s runs without its sandbox", worker->id, worker->node);
    if (strcmp(worker->state, "unhealthy") == 0)
        km_doctor_report(doctor, KM_FINDING_WARNING, "%s on %s is unhealthy: %s", worker->id, worker->node,
                         worker->detail);

    km_root_key_record *roots;
    size_t count;
    KM_TRY(km_store_list_root_keys(doctor->offline->store, &doctor->cli->arena, &roots, &count));
    for (size_t root = 0; root < count; root++) {
        if (strcmp(roots[root].kind, "recovery") != 0)
            continue;
        for (size_t i = 0; i < worker->n_root_key_ids; i++)
            if (strcmp(worker->root_key_ids[i], km_cli_hex(doctor->cli, KM_SPAN(roots[root].id))) == 0)
                km_doctor_report(doctor, KM_FINDING_WARNING, "%s on %s holds the recovery key, which belongs offline",
                                 worker->id, worker->node);
    }
    return KM_SUCCESS;
}

km_status km_doctor_check_workers(km_doctor *doctor) {
    Pb__GetClusterStatusResponse **views;
    size_t count;
    KM_TRY(km_store_list_views(doctor->offline->store, &doctor->cli->arena, &views, &count));
    const Pb__GetClusterStatusResponse *fullest = NULL; // Every coordinator should have the same workers.
    for (size_t i = 0; i < count; i++)
        if (!fullest || views[i]->n_workers > fullest->n_workers)
            fullest = views[i];
    if (!fullest || fullest->n_workers == 0) {
        km_doctor_report(doctor, KM_FINDING_WARNING, "no %s is running", fullest ? "worker" : "coordinator");
        return KM_SUCCESS;
    }
    for (size_t i = 0; i < fullest->n_workers; i++)
        KM_TRY(check_worker(doctor, fullest->workers[i]));
    km_doctor_report(doctor, KM_FINDING_OK, "%zu serve %zu coordinators", fullest->n_workers, count);
    return KM_SUCCESS;
}
