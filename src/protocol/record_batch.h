// Record batches of format v2, as they lie in requests and in segments: reading, stamping and building them.
// Nothing here trusts its input. For what a producer must get right, see batch_validation.h.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/big_endian.h"
#include "base/bytes.h"
#include "base/ids.h"
#include "base/result.h"
#include "protocol/compression.h"

namespace skidway::protocol {

// `previous` is the checksum of what came before `bytes`.
uint32_t crc32c(ByteSpan bytes, uint32_t previous = 0);

// Where a batch's header keeps each field.
namespace batch_layout {
constexpr size_t base_offset = 0;
constexpr size_t length = 8;
constexpr size_t leader_epoch = 12;
constexpr size_t magic = 16;
constexpr size_t crc = 17;
constexpr size_t attributes = 21;
constexpr size_t last_offset_delta = 23;
constexpr size_t base_timestamp = 27;
constexpr size_t max_timestamp = 35;
constexpr size_t producer_id = 43;
constexpr size_t producer_epoch = 51;
constexpr size_t base_sequence = 53;
constexpr size_t record_count = 57;
constexpr size_t records = 61;

constexpr int16_t compression_bits = 0x07;
constexpr int16_t log_append_time_bit = 0x08;
constexpr int16_t transactional_bit = 0x10;
constexpr int16_t control_bit = 0x20;
constexpr int16_t delete_horizon_bit = 0x40;
}  // namespace batch_layout

// One batch in someone else's memory.
class BatchView {
 public:
  static constexpr size_t header_size = batch_layout::records;
  static constexpr int8_t current_magic = 2;

  // For bytes that are known to start with a header. `bytes`, `body` and the checksum need the whole batch.
  explicit BatchView(ByteSpan bytes) : data_(bytes.data()) {}
  // Nothing unless `bytes` start with a whole batch of format v2. The checksum is not looked at.
  static std::optional<BatchView> parse(ByteSpan bytes);

  // With the header.
  size_t size() const { return batch_layout::leader_epoch + field<uint32_t>(batch_layout::length); }
  ByteSpan bytes() const { return {data_, size()}; }
  // The records, compressed if the batch is.
  ByteSpan body() const { return bytes().subspan(header_size); }

  Offset base_offset() const { return Offset(field<int64_t>(batch_layout::base_offset)); }
  int32_t last_offset_delta() const { return field<int32_t>(batch_layout::last_offset_delta); }
  Offset last_offset() const { return offset_at(last_offset_delta()); }
  Offset end_offset() const { return offset_at(int64_t{last_offset_delta()} + 1); }
  Offset offset_at(int64_t delta) const {
    return Offset(static_cast<int64_t>(field<uint64_t>(batch_layout::base_offset) + delta));
  }
  int32_t record_count() const { return field<int32_t>(batch_layout::record_count); }
  LeaderEpoch leader_epoch() const { return LeaderEpoch(field<int32_t>(batch_layout::leader_epoch)); }
  int8_t magic() const { return field<int8_t>(batch_layout::magic); }

  int16_t attributes() const { return field<int16_t>(batch_layout::attributes); }
  // May be none of the enumerators.
  Compression compression() const {
    return static_cast<Compression>(attributes() & batch_layout::compression_bits);
  }
  bool has_log_append_time() const { return (attributes() & batch_layout::log_append_time_bit) != 0; }
  bool is_transactional() const { return (attributes() & batch_layout::transactional_bit) != 0; }
  bool is_control() const { return (attributes() & batch_layout::control_bit) != 0; }
  bool has_delete_horizon() const { return (attributes() & batch_layout::delete_horizon_bit) != 0; }

  int64_t base_timestamp_ms() const { return field<int64_t>(batch_layout::base_timestamp); }
  int64_t max_timestamp_ms() const { return field<int64_t>(batch_layout::max_timestamp); }

  ProducerId producer_id() const { return ProducerId(field<int64_t>(batch_layout::producer_id)); }
  int16_t producer_epoch() const { return field<int16_t>(batch_layout::producer_epoch); }
  int32_t base_sequence() const { return field<int32_t>(batch_layout::base_sequence); }
  // Sequences wrap from the largest int32 to 0.
  int32_t last_sequence() const {
    if (base_sequence() < 0) return -1;
    return static_cast<int32_t>((int64_t{base_sequence()} + last_offset_delta()) & INT32_MAX);
  }

  uint32_t crc() const { return field<uint32_t>(batch_layout::crc); }
  uint32_t compute_crc() const { return crc32c(bytes().subspan(batch_layout::attributes)); }
  bool crc_matches() const { return crc() == compute_crc(); }

 private:
  template <class T>
  T field(size_t position) const {
    return load_big_endian<T>(data_ + position);
  }

  const uint8_t* data_;
};

// Neither field is under the checksum.
inline void set_base_offset(uint8_t* batch, Offset offset) {
  store_big_endian(batch + batch_layout::base_offset, offset.value);
}
inline void set_leader_epoch(uint8_t* batch, LeaderEpoch epoch) {
  store_big_endian(batch + batch_layout::leader_epoch, epoch.value);
}
void update_crc(uint8_t* batch);
// Makes a header that of no producer. The checksum is left for the caller.
void disown(uint8_t* batch);

// Steps through whole batches: `while (auto batch = batches.next())`.
class BatchSplitter {
 public:
  explicit BatchSplitter(ByteSpan bytes) : rest_(bytes) {}

  std::optional<BatchView> next();
  size_t consumed() const { return consumed_; }
  ByteSpan rest() const { return rest_; }
  // Once `next` has given nothing: the rest cannot be the start of a batch. A fetch may end in a part of one.
  bool malformed() const;

 private:
  ByteSpan rest_;
  size_t consumed_ = 0;
};

struct RecordHeader {
  std::string_view key;
  std::optional<ByteSpan> value;
};

struct Record {
  Offset offset;
  int64_t timestamp_ms = 0;  // The batch's, if that has the log's append time.
  std::optional<ByteSpan> key;
  std::optional<ByteSpan> value;
  int32_t header_count = 0;
  ByteSpan encoded_headers;

  std::vector<RecordHeader> headers() const;
};

// Steps through a batch's records: `for (Record record; records.next(record);)`, then look at `malformed`.
// Records point into the batch or, if that is compressed, into the decompressor until its next use.
class RecordReader {
 public:
  static Result<RecordReader> open(BatchView batch, Decompressor& decompressor,
                                   size_t limit = Decompressor::default_limit);
  // `records` is the batch's body without compression.
  RecordReader(BatchView batch, ByteSpan records)
      : batch_(batch), rest_(records), left_(batch.record_count()) {}

  bool next(Record& record);
  // Once `next` has said no: a record was damaged, or there were more or fewer than the header says.
  bool malformed() const { return left_ != 0 || !rest_.empty(); }

 private:
  BatchView batch_;
  ByteSpan rest_;
  int32_t left_;
};

// All of a batch's records at once, on the same terms.
Result<std::vector<Record>> read_records(BatchView batch, Decompressor& decompressor);

enum class ControlType : int16_t {
  abort,
  commit,
  leader_change,
  snapshot_header,
  snapshot_footer,
  kraft_version,
  kraft_voters,
};

// Of a control batch's record. It may be none of the enumerators.
std::optional<ControlType> control_type(const Record& record);

struct BatchOptions {
  Offset base_offset{0};
  LeaderEpoch leader_epoch;
  ProducerId producer_id;
  int16_t producer_epoch = -1;
  int32_t base_sequence = -1;
  bool transactional = false;
};

class BatchBuilder {
 public:
  explicit BatchBuilder(BatchOptions options = {});

  void add(int64_t timestamp_ms, std::optional<ByteSpan> key, std::optional<ByteSpan> value,
           std::span<const RecordHeader> headers = {});
  // A batch has either kind of record, never both.
  void add_control(int64_t timestamp_ms, ControlType type, ByteSpan value);

  bool empty() const { return count_ == 0; }
  int32_t record_count() const { return count_; }
  // So far, with the header and before compression.
  size_t size() const { return buffer_.size(); }
  // May be changed until the batch is finished.
  BatchOptions& options() { return options_; }

  // Both need a record, and leave the builder empty.
  Bytes finish();
  Bytes finish(Compression codec, Compressor& compressor);

 private:
  BatchOptions options_;
  ByteBuffer buffer_;
  int32_t count_ = 0;
  int64_t base_timestamp_ms_ = 0;
  int64_t max_timestamp_ms_ = 0;
  bool control_ = false;
};

// A batch with the header of `batch` and these of its records, without compression. With a delete horizon,
// that takes the place of the base timestamp (KIP-534).
Bytes with_records(BatchView batch, std::span<const Record> records,
                   std::optional<int64_t> delete_horizon_ms);

// A batch with the header of `batch`, and with `records`, its body without compression, under `codec`.
Bytes recompress(BatchView batch, ByteSpan records, Compression codec, Compressor& compressor,
                 std::optional<int32_t> level = {});

}  // namespace skidway::protocol
