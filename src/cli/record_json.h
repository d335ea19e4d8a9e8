// Records as the commands show them: a user's as text, and Kafka's own decoded.
#pragma once

#include <cstdint>

#include "cli/output.h"
#include "protocol/record_batch.h"

namespace skidway::cli {

enum class RecordFormat : uint8_t { user, control, metadata, group, transaction };

// Adds the offset, timestamp, key, value and headers. A decoded key or value is an object that names its
// message. One that cannot be decoded says why, and has its bytes in hexadecimal.
void add_record(Json& object, const protocol::Record& record, RecordFormat format = RecordFormat::user);

}  // namespace skidway::cli
