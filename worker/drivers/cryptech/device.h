// Opens what a card is reached through. Descriptors do not block, and errors are KM_UNAVAILABLE.
#pragma once

#include "common/base/status.h"

KM_RESULT km_card_connect(const char *socket_path, int *out_fd);
// Takes the same exclusive lock as libhal's client, sets 921600 baud, 8N1 and raw mode, and drops what was waiting.
KM_RESULT km_card_open_serial(const char *device_path, int *out_fd);
