// What Login remembers between calls: the issuer's keys, and how often each principal has logged in.
#pragma once

// It has its own locks, so any thread may use it.
typedef struct km_login_state km_login_state;

// It is never freed, since database threads run until the process ends.
km_login_state *km_login_state_new(void);
