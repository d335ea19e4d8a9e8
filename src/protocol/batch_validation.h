// What a produced batch must get right before it is stored, checked with one decompression and one pass over
// its records. The broker, not the client, has the last word on the batch's largest timestamp.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/result.h"
#include "protocol/compression.h"
#include "protocol/error_code.h"

namespace skidway::protocol {

// A topic's demands, and the circumstances of one request.
struct BatchRules {
  int64_t now_ms = 0;
  size_t max_batch_bytes = SIZE_MAX;
  size_t max_decompressed_record_bytes = SIZE_MAX;  // Of one record in a compressed batch.
  bool require_keys = false;                        // The topic is compacted.
  bool log_append_time = false;
  int64_t timestamp_before_max_ms = INT64_MAX;
  int64_t timestamp_after_max_ms = INT64_MAX;
  std::optional<Compression> compression;  // Nothing keeps the producer's.
  std::optional<int32_t> compression_level;
  bool zstd_allowed = true;  // From Produce v7.
};

struct RecordError {
  int32_t index = 0;
  std::string message;
};

struct Rejection {
  ErrorCode code = ErrorCode::none;
  std::string message;
  std::vector<RecordError> records;  // The first thousand at the most.
};

// Keeps compression contexts: make one for each loop.
class BatchValidator {
 public:
  // `records` is one partition's share of a Produce request, which must be exactly one batch. Gives the batch
  // to store: the same bytes, with their timestamps put right in place, or new ones if the topic has its own
  // codec. The base offset and the leader epoch are left for the log to set.
  Result<Bytes, Rejection> validate(Bytes records, const BatchRules& rules);

 private:
  Decompressor decompressor_;
  Compressor compressor_;
};

}  // namespace skidway::protocol
