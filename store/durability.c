#include "store/durability.h"

#include "store/sql.h"

// synchronous_standby_names is "a, b", which needs one of them, or "[FIRST | ANY] 2 (a, b)". The server has checked it.
#define COUNTED_LIST "'^[[:space:]]*(?:first|any)?[[:space:]]*([0-9]+)[[:space:]]*[(](.*)[)][[:space:]]*$'"
#define QUOTED_OR_BARE_NAME "'\"((?:[^\"]|\"\")*)\"|([^[:space:],\"]+)'"

// A role without pg_read_all_stats sees each standby's application_name, but NULL for its sync_state. For it the names
// are matched as the server does, in either case. A base backup has a row too, and never acknowledges a commit.
static const char statement[] =
    "WITH setting AS (SELECT whole, regexp_match(whole, " COUNTED_LIST ", 'i') AS counted"
    "                 FROM current_setting('synchronous_standby_names') whole),"
    " names AS (SELECT lower(coalesce(replace(found[1], '\"\"', '\"'), found[2])) AS name"
    "           FROM setting, regexp_matches(coalesce(counted[2], whole), " QUOTED_OR_BARE_NAME ", 'g') found) "
    "SELECT current_setting('fsync'), CASE whole WHEN '' THEN 0 ELSE coalesce(counted[1]::bigint, 1) END,"
    " (SELECT count(*) FROM pg_stat_replication WHERE coalesce(sync_state IN ('sync', 'quorum'),"
    "   application_name <> 'pg_basebackup' AND EXISTS (SELECT FROM names WHERE name IN ('*', lower(application_name)))"
    " )) FROM setting";

km_status km_store_read_durability(km_store *store, km_durability *out) {
    enum { FSYNC, NEEDED, CONNECTED };
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, statement, NULL, &rows));
    *out = (km_durability){.fsync = km_span_is(km_rows_span(&rows, 0, FSYNC), "on"),
                           .standbys_needed = km_rows_number(&rows, 0, NEEDED),
                           .standbys_connected = km_rows_number(&rows, 0, CONNECTED)};
    return KM_SUCCESS;
}
