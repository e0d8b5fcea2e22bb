// One login to a role, with a JWT, an AppRole's ids, or else the connection's certificate.
#pragma once

#include "client/lib/channel.h"
#include "common/formats/protobuf.h"

// Whether the config has either of an AppRole's two ids.
bool km_config_has_approle(const km_client_config *config);
// Whether a client with this config logs in. km_client_config_complete must have filled it in.
bool km_config_logs_in(const km_client_config *config);
// Reads the config's files afresh, since they may have been replaced. The response lives in the arena.
KM_RESULT km_log_in(km_channel *channel, const km_client_config *config, km_arena *arena, Pb__LoginResponse **out);
