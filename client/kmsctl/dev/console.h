// The address of a development cluster's web console.
#pragma once

#include "client/kmsctl/dev/folder.h"

// NULL unless the first coordinator serves a console. It may be of release 1.0.0, or have been given --no-console.
const char *km_dev_console_url(km_dev *dev);
