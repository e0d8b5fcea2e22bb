// `kmsctl dev up --softhsm`: a SoftHSM2 token in DIR/softhsm, and a worker that fronts it.
#pragma once

#include "client/kmsctl/dev/folder.h"

KM_RESULT km_dev_describe_softhsm_worker(km_dev *dev, unsigned number, km_daemon *daemon);
