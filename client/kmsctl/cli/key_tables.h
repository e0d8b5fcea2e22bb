// Keys as tables for people to read.
#pragma once

#include "client/kmsctl/cli/paging.h"

const char *km_key_state_name(Pb__KeyState state);
// Prints the key's settings, versions, trims and attributes; with --json, as {"key": ...}.
void km_key_print(km_cli *cli, const Pb__Key *key);
// The columns that suit the keys which this request asks for.
km_listing km_key_listing(const Pb__ListKeysRequest *request, bool only_objects);
