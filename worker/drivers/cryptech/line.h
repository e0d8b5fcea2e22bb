// Carries messages to a card and back: over its serial line, or through the socket of cryptech_muxd.
//
// A request has no id, so each client has one call in flight. Threads share a line, and each has a port of its own.
// Through the socket a port is a connection. On the serial line all ports share one descriptor, and whichever thread
// is waiting reads for all and hands out the replies by client number.
#pragma once

#include "common/base/buffer.h"

typedef enum { KM_CARD_SOCKET, KM_CARD_SERIAL } km_card_line_kind;

typedef struct km_card_line km_card_line;
typedef struct km_card_port km_card_port;

// Copies the path. Nothing is opened before the first port.
km_card_line *km_card_line_new(km_card_line_kind kind, const char *path) __attribute__((returns_nonnull));
// Makes the ports that are open now fail, and with them the calls that wait. Any thread may call it.
void km_card_line_interrupt(km_card_line *line);
// Its ports must have been freed.
void km_card_line_free(km_card_line **line);

// Through the socket, `client` is the port's client number; a port that comes back with the same number takes its
// old login slot. On the serial line each port gets a new number, so that a late reply is never taken for another's.
// *took_line says that the serial line has just been locked: any logins on the card were left by dead processes.
KM_RESULT km_card_port_open(km_card_line *line, uint32_t client, bool *took_line, km_card_port **out);
uint32_t km_card_port_client(const km_card_port *port);
// Sends a message and waits for the reply, which lives until the next call. After a failure the port is of no use.
KM_RESULT km_card_port_exchange(km_card_port *port, km_span request, int64_t timeout_ms, km_span *reply);
void km_card_port_free(km_card_port **port);
