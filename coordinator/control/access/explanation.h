// Puts an access decision into words, and finds the rules behind it.
#pragma once

#include "coordinator/control/access/named_grants.h"
#include "coordinator/control/access/rule_list.h"
#include "store/lookup.h"

typedef struct {
    km_named_grant grant;
    const char *key;       // Empty if the question names none, or the grant concerns none.
    const char *namespace; // Where the call would act.
} km_access_question;

// Decides for a token with its policies loaded, and sets `allowed`, `reason` and `rules`. `rules` starts empty, and its
// arena gets the results.
KM_RESULT km_explain_access(const km_access_question *question, const km_token_record *holder, km_rule_list *rules,
                            Pb__AccessDecision *out);
