// The KMIP port of a cluster on this machine, and one client that may do everything in the scope "dev".
#pragma once

#include "client/kmsctl/dev/folder.h"

// One authority signs both sides. It has the name under which `kmsctl pki issue client` looks for it.
#define KM_DEV_KMIP_CA "kmip/client-ca.crt"
#define KM_DEV_KMIP_CLIENT_CERT "kmip/client.crt"
#define KM_DEV_KMIP_CLIENT_KEY "kmip/client.key"

bool km_dev_has_kmip(const km_dev *dev);
// Makes the certificates that are missing.
KM_RESULT km_dev_make_kmip_certificates(km_dev *dev);
// Adds the port to a coordinator's command line.
void km_dev_add_kmip_arguments(km_dev *dev, unsigned port, km_daemon *daemon);
// Makes the client's policy and role, unless they exist. The cluster must be serving.
KM_RESULT km_dev_bind_kmip_client(km_dev *dev, km_client *admin);
