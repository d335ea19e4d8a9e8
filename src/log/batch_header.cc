#include "log/batch_header.h"

#include "protocol/record_batch.h"

namespace skidway::log {
namespace {

using protocol::ControlType;

// A version, and the coordinator's epoch.
constexpr size_t marker_value_size = sizeof(int16_t) + sizeof(int32_t);

std::optional<Marker> marker_in(protocol::BatchView batch) {
  protocol::Record record;
  if (!protocol::RecordReader(batch, batch.body()).next(record) || !record.value ||
      record.value->size() < marker_value_size)
    return std::nullopt;
  const std::optional<ControlType> type = protocol::control_type(record);
  if (type != ControlType::commit && type != ControlType::abort) return std::nullopt;
  return Marker{type == ControlType::commit,
                LeaderEpoch(load_big_endian<int32_t>(record.value->data() + sizeof(int16_t)))};
}

}  // namespace

Bytes marker_batch(ProducerId producer, int16_t producer_epoch, Marker marker, int64_t timestamp_ms) {
  std::array<uint8_t, marker_value_size> value{};
  store_big_endian(value.data() + sizeof(int16_t), marker.coordinator_epoch.value);
  protocol::BatchBuilder batch(
      {.producer_id = producer, .producer_epoch = producer_epoch, .transactional = true});
  batch.add_control(timestamp_ms, marker.commit ? ControlType::commit : ControlType::abort, value);
  return batch.finish();
}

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
  return BatchHeader{
      .base_offset = batch.base_offset(),
      .last_offset = batch.last_offset(),
      .size = static_cast<uint32_t>(batch.size()),
      .epoch = batch.leader_epoch(),
      .max_timestamp_ms = batch.max_timestamp_ms(),
      .producer_id = batch.producer_id(),
      .producer_epoch = batch.producer_epoch(),
      .base_sequence = batch.base_sequence(),
      .transactional = batch.is_transactional(),
      .control = batch.is_control(),
      .empty = batch.record_count() == 0,
      .marker = batch.is_control() && batch.size() <= bytes.size() ? marker_in(batch) : std::nullopt};
}

}  // namespace skidway::log
