// Reads a segment's file from front to back in large pieces, and trusts none of it. It blocks.
#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "base/bytes.h"
#include "base/ids.h"
#include "base/result.h"
#include "protocol/record_batch.h"
#include "runtime/disk.h"

namespace skidway::log {

// Positions of the start and the end of a batch, and the offsets that all between them must keep within.
struct BatchRange {
  uint32_t from = 0;
  uint32_t to = 0;
  Offset first_offset{0};
  Offset end_offset{INT64_MAX};
};

class BatchReader {
 public:
  BatchReader(std::shared_ptr<runtime::File> file, BatchRange range)
      : file_(std::move(file)), range_(range), position_(range.from), next_offset_(range.first_offset) {}

  // A batch that is whole, in order and true to its checksum; it lasts until the next call. Nothing at the
  // end of the range, or at damage.
  Result<std::optional<protocol::BatchView>> next();

  // Both say where the batches that were given end.
  uint32_t position() const { return position_; }
  Offset next_offset() const { return next_offset_; }
  // What is wrong at `position`; empty if nothing is.
  std::string_view damage() const { return damage_; }

 private:
  Result<ByteSpan> ahead(size_t size);

  std::shared_ptr<runtime::File> file_;
  BatchRange range_;
  uint32_t position_;
  Offset next_offset_;
  std::string_view damage_;
  ByteBuffer window_;
  uint32_t window_start_ = 0;
};

}  // namespace skidway::log
