// The words in which libkeymill says that it reaches no coordinator. kmsctl looks for them to give advice, because a
// km_status is public, and has no field for a cause.
#pragma once

#define KM_UNREACHABLE "no coordinator is reachable"
#define KM_NOTHING_ANSWERS "nothing answers there"
#define KM_STILL_CONNECTING "still connecting"
