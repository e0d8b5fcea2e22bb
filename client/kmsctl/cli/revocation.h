// What the two commands that revoke a certificate share: the one that calls a coordinator, and the offline one.
#pragma once

#include "client/kmsctl/cli/command.h"

// The rows of both commands' option tables.
#define KM_REVOCATION_OPTIONS                                                                           \
    {"cert", KM_OPTION_TEXT, "FILE", .help = "The certificate's PEM file, in place of a fingerprint."}, \
        {"reason", KM_OPTION_TEXT, "TEXT", .help = "Why, for the list and the audit log."}, {           \
        "undo", KM_OPTION_SWITCH, .help = "Accept the certificate again."                               \
    }

// Fills the request from the operand and the options.
KM_RESULT km_revocation_read(km_cli *cli, Pb__RevokeCertificateRequest *request);
// Prints what was done. It fails if there is a warning, since the certificate may then still be accepted somewhere.
KM_RESULT km_revocation_report(km_cli *cli, const Pb__RevokeCertificateResponse *response);
