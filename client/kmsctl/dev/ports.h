// The loopback ports of a cluster on this machine.
#pragma once

#include "client/kmsctl/dev/folder.h"

// For a listener that is about to start: the loopback port in that setting if it is still free, or else a new one.
KM_RESULT km_dev_claim_port(km_dev *dev, const char *setting, unsigned *out);
bool km_dev_port_answers(unsigned port);
