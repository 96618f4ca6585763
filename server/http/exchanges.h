// HTTP/1.1: one request and its response after another.
#pragma once

#include <memory>

#include "server/http/connection.h"

namespace runnel {

std::unique_ptr<Dialogue> NewExchanges(HttpConnection& connection);

}  // namespace runnel
