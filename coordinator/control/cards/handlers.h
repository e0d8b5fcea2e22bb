// The handlers of the methods on HSMs.
#pragma once

#include "coordinator/control/context/handler_context.h"

// cards.c
KM_RESULT km_handle_list_cards(km_handler_context *context, const Pb__ListCardsRequest *request,
                               Pb__ListCardsResponse *response);
