// A WebSocket: messages between a connection and its handler, pings, and the goodbye.
#pragma once

#include <boost/beast/http/message.hpp>

#include "server/http/connection.h"

namespace runnel {

// Answers the handshake, with `headers` added, and replaces the connection's dialogue.
void StartWebSocket(HttpConnection& connection, boost::beast::http::request_header<> request,
                    const HttpFields& headers);

}  // namespace runnel
