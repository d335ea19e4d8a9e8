#include "log/batch_reader.h"

#include <algorithm>

#include "log/batch_header.h"

namespace skidway::log {
namespace {

// Small enough to stay in the processor's cache between the copy and the checksum.
constexpr size_t window_bytes = 256 << 10;

}  // namespace

// Shorter than `size` only at the end of the file.
Result<ByteSpan> BatchReader::ahead(size_t size) {
  if (window_.empty() || position_ - window_start_ + size > window_.size()) {
    const size_t rest = size_t{range_.to} - position_ + BatchHeader::encoded_size;
    window_start_ = position_;
    window_.resize(0);
    window_.extend(std::max(size, std::min(window_bytes, rest)));
    window_.resize(SKIDWAY_TRY(file_->read(position_, {window_.data(), window_.size()})));
  }
  const ByteSpan bytes = window_.span().subspan(position_ - window_start_);
  return bytes.first(std::min(size, bytes.size()));
}

Result<std::optional<protocol::BatchView>> BatchReader::next() {
  const auto damaged = [this](std::string_view reason) {
    damage_ = reason;
    return std::nullopt;
  };
  if (position_ >= range_.to || !damage_.empty()) return std::nullopt;
  const auto batch = BatchHeader::parse(SKIDWAY_TRY(ahead(BatchHeader::encoded_size)));
  if (!batch) return damaged("no batch of format v2 starts there");
  if (batch->size > range_.to - position_) return damaged("the file ends within a batch");

  // No checksum covers the base offset. After a gap, the next batch shows whether it has been pushed up.
  const size_t beyond = batch->base_offset > next_offset_ ? BatchHeader::encoded_size : 0;
  const ByteSpan bytes = SKIDWAY_TRY(ahead(batch->size + beyond));
  if (bytes.size() < batch->size) return damaged("the file ends within a batch");
  const auto following = BatchHeader::parse(bytes.subspan(batch->size));
  if (batch->base_offset < next_offset_ || batch->last_offset >= range_.end_offset ||
      batch->last_offset - range_.first_offset > INT32_MAX ||
      (following && following->base_offset <= batch->last_offset)) {
    return damaged("a batch's offset is out of order");
  }
  const protocol::BatchView view(bytes);
  if (!view.crc_matches()) return damaged("a batch does not match its checksum");
  position_ += batch->size;
  next_offset_ = batch->last_offset + 1;
  return view;
}

}  // namespace skidway::log
