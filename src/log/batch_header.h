// What the log needs to know of a batch, nearly all of which is in its first bytes.
#pragma once

#include <cstdint>
#include <optional>

#include "base/bytes.h"
#include "base/ids.h"

namespace skidway::log {

// What ends a transaction.
struct Marker {
  bool commit = false;
  LeaderEpoch coordinator_epoch;
};

Bytes marker_batch(ProducerId producer, int16_t producer_epoch, Marker marker, int64_t timestamp_ms);

struct BatchHeader {
  static constexpr uint32_t encoded_size = 61;

  // Nothing unless `bytes` start with the whole header of a batch in format v2.
  static std::optional<BatchHeader> parse(ByteSpan bytes);

  Offset base_offset;
  Offset last_offset;
  uint32_t size = 0;
  LeaderEpoch epoch;
  int64_t max_timestamp_ms = -1;
  ProducerId producer_id;
  int16_t producer_epoch = -1;
  int32_t base_sequence = -1;
  bool transactional = false;
  bool control = false;
  // Compaction has taken all its records.
  bool empty = false;
  // Only if `parse` was given the whole batch.
  std::optional<Marker> marker;
};

}  // namespace skidway::log
