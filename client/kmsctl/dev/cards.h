// The emulated Cryptech cards of a cluster on this machine: card-N is an emulator, and card-worker-N fronts it. Their
// PIN and their keys, which nothing protects, are in DIR/cards.
#pragma once

#include "client/kmsctl/dev/folder.h"

KM_RESULT km_dev_describe_card(km_dev *dev, unsigned number, km_daemon *daemon);
KM_RESULT km_dev_describe_card_worker(km_dev *dev, unsigned number, km_daemon *daemon);
// Once the servers serve: enrols those of the folder's cards that are not yet enrolled.
KM_RESULT km_dev_enrol_cards(km_dev *dev, const char *token);
