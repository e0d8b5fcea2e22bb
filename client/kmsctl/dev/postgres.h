// The private PostgreSQL of a cluster on this machine: DIR/postgres, on a loopback port, behind a random password.
#pragma once

#include "client/kmsctl/dev/folder.h"

// Makes and starts it if need be, waits until it serves, and sets dev->database_url.
KM_RESULT km_dev_postgres_start(km_dev *dev);
KM_RESULT km_dev_postgres_stop(km_dev *dev);
