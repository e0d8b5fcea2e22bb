#include "coordinator/access/account.h"

#include "common/base/buffer.h"

km_account *km_account_hold(km_account **table, const char *namespace, const char *principal) {
    KM_AUTO(km_buffer) name = {0};
    km_buffer_printf(&name, "%s/%s", namespace, principal);
    const char *text = km_buffer_text(&name);
    km_account *account;
    HASH_FIND(hh, *table, text, name.len, account);
    if (!account) {
        account = km_alloc(1, sizeof *account + name.len + 1);
        account->table = table;
        memcpy(account->name, text, name.len);
        HASH_ADD(hh, *table, name, name.len, account);
    }
    account->references++;
    return account;
}

void km_account_drop(km_account *account) {
    if (--account->references == 0) {
        HASH_DEL(*account->table, account);
        free(account);
    }
}
