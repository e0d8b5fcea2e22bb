// Starting and stopping the Keymill processes of a cluster on this machine, as its settings count them.
#pragma once

#include "client/kmsctl/dev/folder.h"

// Starts those that are missing, and returns when every coordinator has every worker. KM_UNAUTHENTICATED if the
// coordinators refuse the token.
KM_RESULT km_dev_servers_start(km_dev *dev, const char *token);

typedef enum { KM_DEV_SURPLUS, KM_DEV_WORKERS, KM_DEV_ALL } km_dev_selection;

// The surplus is those beyond the counts.
KM_RESULT km_dev_servers_stop(km_dev *dev, km_dev_selection which);
