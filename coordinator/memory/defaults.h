// The defaults of the bounds on memory that have an option, before bounds.c lowers them to fit a limit.
#pragma once

#define KM_DEFAULT_CALLS_MIB 256
#define KM_DEFAULT_CLIENT_BUFFERED_MIB 256
#define KM_DEFAULT_GRPC_BUFFERED_MIB 64
#define KM_DEFAULT_KEY_CACHE_MIB 16
#define KM_DEFAULT_TOKEN_CACHE_MIB 8

// One of them as an option's default, such as "256MiB". It takes a second macro to expand the name.
#define KM_MIB_TEXT(mib) KM_DIGITS_AS_MIB_TEXT(mib)
#define KM_DIGITS_AS_MIB_TEXT(digits) #digits "MiB"
