// What generated messages are made of.
//
// A message is a plain struct with Kafka's fields, names and defaults. `encode` leaves out the fields that a
// version lacks. `decode` fills a newly made message, and reports failure through its Reader.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/ids.h"
#include "base/uuid.h"
#include "protocol/api_key.h"
#include "protocol/codec.h"
#include "protocol/error_code.h"
#include "runtime/payload.h"
