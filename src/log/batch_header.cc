#include "log/batch_header.h"

#include "protocol/record_batch.h"

namespace skidway::log {

static_assert(BatchHeader::encoded_size == protocol::BatchView::header_size);

std::optional<BatchHeader> BatchHeader::parse(ByteSpan bytes) {
  constexpr Offset largest_offset(int64_t{1} << 62);
  if (bytes.size() < encoded_size) return std::nullopt;
  const protocol::BatchView batch(bytes);
  if (batch.magic() != protocol::BatchView::current_magic || !batch.base_offset().known() ||
      batch.base_offset() > largest_offset || batch.last_offset_delta() < 0 || batch.size() < encoded_size ||
      batch.size() > INT32_MAX) {
    return std::nullopt;
  }
  return BatchHeader{.base_offset = batch.base_offset(),
                     .last_offset = batch.last_offset(),
                     .size = static_cast<uint32_t>(batch.size()),
                     .epoch = batch.leader_epoch(),
                     .max_timestamp_ms = batch.max_timestamp_ms(),
                     .producer_id = batch.producer_id(),
                     .producer_epoch = batch.producer_epoch(),
                     .base_sequence = batch.base_sequence(),
                     .transactional = batch.is_transactional(),
                     .control = batch.is_control()};
}

}  // namespace skidway::log
