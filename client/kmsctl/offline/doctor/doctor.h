// The checks of `kmsctl doctor`. A new one is a function and a row in commands/doctor.c.
#pragma once

#include "client/kmsctl/offline/offline.h"

typedef enum {
    KM_FINDING_OK,
    KM_FINDING_WARNING, // An unsafe setting.
    KM_FINDING_PROBLEM, // Something is lost or was changed. It makes the command fail.
} km_finding;

typedef struct {
    km_cli *cli;
    km_offline *offline; // Unlocked. Its store is inside one snapshot.
    const char *check;
    size_t counts[KM_FINDING_PROBLEM + 1];
    size_t findings_of_check;
    km_buffer json;
} km_doctor;

void km_doctor_report(km_doctor *doctor, km_finding finding, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// A check reports what it finds. If it fails, that is reported as a problem.
KM_RESULT km_doctor_check_root_keys(km_doctor *doctor);
KM_RESULT km_doctor_check_keys(km_doctor *doctor);
KM_RESULT km_doctor_check_access(km_doctor *doctor);
KM_RESULT km_doctor_check_audit(km_doctor *doctor);
KM_RESULT km_doctor_check_backups(km_doctor *doctor);
KM_RESULT km_doctor_check_database(km_doctor *doctor);
KM_RESULT km_doctor_check_workers(km_doctor *doctor);
KM_RESULT km_doctor_check_cards(km_doctor *doctor);

// Parts of km_doctor_check_access.
KM_RESULT km_doctor_check_issuers(km_doctor *doctor);
KM_RESULT km_doctor_check_kmip_names(km_doctor *doctor, const char *namespace, const Pb__Role *role);
KM_RESULT km_doctor_check_role_secrets(km_doctor *doctor, const char *namespace, const char *role);
