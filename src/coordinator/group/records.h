// The kinds of records in __consumer_offsets.
#pragma once

#include <cstdint>

#include "coordinator/records.h"

namespace skidway::coordinator {

enum class RecordKind : int16_t {
  legacy_offset,
  offset,
  group,
  consumer_group,
  partition_metadata,
  member,
  target_epoch,
  member_target,
  member_assignment,
  regular_expression = 16,
};

template <class Key>
Bytes encode_key(RecordKind kind, const Key& key) {
  return encode_tagged(static_cast<int16_t>(kind), key, 0);
}

}  // namespace skidway::coordinator
