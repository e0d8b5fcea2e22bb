// Moving every authenticated row to another row-MAC key.
#pragma once

#include "store/transaction.h"

// Is told of a row that fails authentication, by its table and its primary key. The key's text is not trustworthy.
typedef void km_refused_row_visitor(void *context, const char *table, const char *primary_key);

// In the open sole change. Checks each row with the store's keys, and gives it the MAC of the new ones, which the store
// holds afterwards. A row that fails is left as it is. *replaced counts the others.
KM_RESULT km_store_replace_macs(km_store *store, const km_store_keys *next, km_refused_row_visitor *refused,
                                void *context, uint64_t *replaced);
