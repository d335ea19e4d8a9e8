// What a partition remembers of its idempotent producers: the epoch and the last five batches of each, so
// that a retried batch is recognised and a gap in the sequence is refused.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "base/bytes.h"
#include "base/ids.h"
#include "base/result.h"
#include "log/batch_header.h"
#include "protocol/error_code.h"

namespace skidway::log {

class ProducerState {
 public:
  // From and to the contents of a .snapshot file.
  static std::optional<ProducerState> decode(ByteSpan snapshot);
  Bytes encode() const;

  // An error if the batch may not come next; its first offset if it is a retry; otherwise an unknown offset.
  Result<Offset, protocol::ErrorCode> check(const BatchHeader& batch, bool log_never_written) const;
  void apply(const BatchHeader& batch);
  // Forgets producers that have not written since a call at least `expiration_ms` ago. The timestamps of
  // their records, which they choose themselves, play no part.
  void expire(int64_t now_ms, int64_t expiration_ms);
  bool has_written_since(Offset offset) const;
  // Of the last batch of each, in rising order.
  std::vector<Offset> last_offsets() const;

 private:
  struct Batch {
    Offset last_offset;
    int32_t last_sequence = -1;
    int32_t offset_delta = 0;
  };
  struct Producer {
    int16_t epoch = -1;
    uint8_t batch_count = 0;
    int32_t coordinator_epoch = -1;
    int64_t timestamp_ms = -1;
    int64_t idle_since_ms = -1;
    Offset transaction_start;
    Offset last_written;
    std::array<Batch, 5> batches;  // Oldest first.

    void remember(Batch batch);
  };

  std::map<ProducerId, Producer> producers_;
};

}  // namespace skidway::log
