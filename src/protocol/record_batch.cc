#include "protocol/record_batch.h"

#include <isa-l/crc.h>

#include <algorithm>
#include <array>

namespace skidway::protocol {
namespace {

constexpr size_t smallest_length = BatchView::header_size - batch_layout::leader_epoch;

uint64_t zigzag(int64_t value) {
  return (static_cast<uint64_t>(value) << 1) ^ static_cast<uint64_t>(value >> 63);
}

size_t varint_size(int64_t value) { return (std::bit_width(zigzag(value) | 1) + 6) / 7; }

void put_varint(ByteBuffer& out, int64_t value) {
  uint8_t* at = out.extend(varint_size(value));
  uint64_t bits = zigzag(value);
  for (; bits >= 0x80; bits >>= 7) *at++ = static_cast<uint8_t>(bits | 0x80);
  *at = static_cast<uint8_t>(bits);
}

size_t field_size(std::optional<ByteSpan> bytes) {
  return bytes ? varint_size(std::ssize(*bytes)) + bytes->size() : varint_size(-1);
}

void put_field(ByteBuffer& out, std::optional<ByteSpan> bytes) {
  put_varint(out, bytes ? std::ssize(*bytes) : -1);
  if (bytes) out.append(*bytes);
}

// All but the headers themselves, which take `headers_size` bytes.
void put_record_start(ByteBuffer& out, const Record& record, int64_t base_timestamp_ms, int64_t offset_delta,
                      size_t headers_size) {
  const auto timestamp_delta =
      static_cast<int64_t>(static_cast<uint64_t>(record.timestamp_ms) - base_timestamp_ms);
  const size_t length = 1 + varint_size(timestamp_delta) + varint_size(offset_delta) +
                        field_size(record.key) + field_size(record.value) + varint_size(record.header_count) +
                        headers_size;
  put_varint(out, static_cast<int64_t>(length));
  *out.extend(1) = 0;
  put_varint(out, timestamp_delta);
  put_varint(out, offset_delta);
  put_field(out, record.key);
  put_field(out, record.value);
  put_varint(out, record.header_count);
}

// Each call gives false if the bytes do not hold what it reads.
struct Cursor {
  const uint8_t* next;
  const uint8_t* end;

  explicit Cursor(ByteSpan bytes) : next(bytes.data()), end(bytes.data() + bytes.size()) {}

  template <std::signed_integral T>
  [[gnu::always_inline]] bool varint(T& value) {
    std::make_unsigned_t<T> bits = 0;
    for (size_t shift = 0; shift < 8 * sizeof(T) && next != end; shift += 7) {
      const uint8_t byte = *next++;
      bits |= static_cast<decltype(bits)>(byte & 0x7f) << shift;
      if (byte < 0x80) {
        value = static_cast<T>((bits >> 1) ^ -(bits & 1));
        return true;
      }
    }
    return false;
  }

  [[gnu::always_inline]] bool field(std::optional<ByteSpan>& bytes) {
    int32_t length = 0;
    if (!varint(length) || length > end - next) return false;
    if (length < 0) {
      bytes.reset();
      return length == -1;
    }
    bytes.emplace(std::exchange(next, next + length), static_cast<size_t>(length));
    return true;
  }

  bool header(RecordHeader& header) {
    std::optional<ByteSpan> key;
    if (!field(key) || !key) return false;
    header.key = as_text(*key);
    return field(header.value);
  }
};

Bytes seal(ByteBuffer batch) {
  store_big_endian(batch.data() + batch_layout::length,
                   static_cast<int32_t>(batch.size() - batch_layout::leader_epoch));
  update_crc(batch.data());
  return batch.take();
}

}  // namespace

uint32_t crc32c(ByteSpan bytes, uint32_t previous) {
  SKIDWAY_CHECK(bytes.size() <= INT32_MAX, "a checksum covers no more than a batch can hold");
  return ~crc32_iscsi(const_cast<uint8_t*>(bytes.data()), static_cast<int>(bytes.size()), ~previous);
}

std::optional<BatchView> BatchView::parse(ByteSpan bytes) {
  if (bytes.size() < header_size) return std::nullopt;
  const BatchView batch(bytes);
  const bool whole = batch.size() >= header_size && batch.size() <= std::min<size_t>(bytes.size(), INT32_MAX);
  if (!whole || batch.magic() != current_magic) return std::nullopt;
  return batch;
}

void update_crc(uint8_t* batch) {
  store_big_endian(batch + batch_layout::crc, BatchView({batch, BatchView::header_size}).compute_crc());
}

std::optional<BatchView> BatchSplitter::next() {
  const std::optional<BatchView> batch = BatchView::parse(rest_);
  if (batch) {
    consumed_ += batch->size();
    rest_ = rest_.subspan(batch->size());
  }
  return batch;
}

bool BatchSplitter::malformed() const {
  if (rest_.size() <= batch_layout::magic) return false;
  return load_big_endian<int32_t>(rest_.data() + batch_layout::length) <
             static_cast<int32_t>(smallest_length) ||
         rest_[batch_layout::magic] != BatchView::current_magic;
}

std::vector<RecordHeader> Record::headers() const {
  std::vector<RecordHeader> all;
  Cursor in(encoded_headers);
  for (RecordHeader header; in.header(header);) all.push_back(header);
  return all;
}

Result<RecordReader> RecordReader::open(BatchView batch, Decompressor& decompressor, size_t limit) {
  return RecordReader(batch, SKIDWAY_TRY(decompressor.decompress(batch.compression(), batch.body(), limit)));
}

bool RecordReader::next(Record& record) {
  Cursor in(rest_);
  int32_t length = 0;
  if (left_ <= 0 || !in.varint(length) || length < 1 || length > in.end - in.next) return false;
  in.end = in.next + length;
  ++in.next;  // The record's attributes, of which none is defined.

  int64_t timestamp_delta = 0;
  int32_t offset_delta = 0;
  if (!in.varint(timestamp_delta) || !in.varint(offset_delta) || !in.field(record.key) ||
      !in.field(record.value) || !in.varint(record.header_count) || record.header_count < 0) {
    return false;
  }
  record.encoded_headers = ByteSpan(in.next, in.end);
  for (int32_t i = 0; i < record.header_count; ++i) {
    if (RecordHeader header; !in.header(header)) return false;
  }
  if (in.next != in.end) return false;

  record.offset = batch_.offset_at(offset_delta);
  record.timestamp_ms =
      batch_.has_log_append_time()
          ? batch_.max_timestamp_ms()
          : static_cast<int64_t>(static_cast<uint64_t>(batch_.base_timestamp_ms()) + timestamp_delta);
  rest_ = rest_.subspan(static_cast<size_t>(in.end - rest_.data()));
  --left_;
  return true;
}

Result<std::vector<Record>> read_records(BatchView batch, Decompressor& decompressor) {
  RecordReader reader = SKIDWAY_TRY(RecordReader::open(batch, decompressor));
  std::vector<Record> records;
  for (Record record; reader.next(record);) records.push_back(record);
  if (reader.malformed()) {
    return fail(Failure::corrupt, "the batch at offset {} is malformed after {} of its {} records",
                batch.base_offset(), records.size(), batch.record_count());
  }
  return records;
}

void disown(uint8_t* batch) {
  const int attributes = BatchView({batch, BatchView::header_size}).attributes() &
                         ~(batch_layout::transactional_bit | batch_layout::control_bit);
  store_big_endian(batch + batch_layout::attributes, static_cast<int16_t>(attributes));
  std::fill(batch + batch_layout::producer_id, batch + batch_layout::record_count, uint8_t{0xff});
}

std::optional<ControlType> control_type(const Record& record) {
  if (!record.key || record.key->size() < 2 * sizeof(int16_t)) return std::nullopt;
  return static_cast<ControlType>(load_big_endian<int16_t>(record.key->data() + sizeof(int16_t)));
}

BatchBuilder::BatchBuilder(BatchOptions options) : options_(options) {
  buffer_.extend(BatchView::header_size);
}

void BatchBuilder::add(int64_t timestamp_ms, std::optional<ByteSpan> key, std::optional<ByteSpan> value,
                       std::span<const RecordHeader> headers) {
  if (empty()) base_timestamp_ms_ = max_timestamp_ms_ = timestamp_ms;
  max_timestamp_ms_ = std::max(max_timestamp_ms_, timestamp_ms);
  size_t headers_size = 0;
  for (const RecordHeader& header : headers)
    headers_size += field_size(as_bytes(header.key)) + field_size(header.value);
  const Record record{Offset(), timestamp_ms, key, value, static_cast<int32_t>(headers.size())};
  put_record_start(buffer_, record, base_timestamp_ms_, count_++, headers_size);
  for (const RecordHeader& header : headers) {
    put_field(buffer_, as_bytes(header.key));
    put_field(buffer_, header.value);
  }
}

void BatchBuilder::add_control(int64_t timestamp_ms, ControlType type, ByteSpan value) {
  SKIDWAY_CHECK(empty() || control_, "control records have a batch to themselves");
  control_ = true;
  std::array<uint8_t, 2 * sizeof(int16_t)> version_and_type{};
  store_big_endian(version_and_type.data() + sizeof(int16_t), static_cast<int16_t>(type));
  add(timestamp_ms, version_and_type, value);
}

Bytes BatchBuilder::finish() {
  SKIDWAY_CHECK(!empty(), "a new batch has a record");
  uint8_t* header = buffer_.data();
  set_base_offset(header, options_.base_offset);
  set_leader_epoch(header, options_.leader_epoch);
  header[batch_layout::magic] = BatchView::current_magic;
  const int attributes = (options_.transactional ? batch_layout::transactional_bit : 0) |
                         (control_ ? batch_layout::control_bit : 0);
  store_big_endian(header + batch_layout::attributes, static_cast<int16_t>(attributes));
  store_big_endian(header + batch_layout::last_offset_delta, count_ - 1);
  store_big_endian(header + batch_layout::base_timestamp, base_timestamp_ms_);
  store_big_endian(header + batch_layout::max_timestamp, max_timestamp_ms_);
  store_big_endian(header + batch_layout::producer_id, options_.producer_id.value);
  store_big_endian(header + batch_layout::producer_epoch, options_.producer_epoch);
  store_big_endian(header + batch_layout::base_sequence, options_.base_sequence);
  store_big_endian(header + batch_layout::record_count, count_);
  Bytes batch = seal(std::move(buffer_));
  *this = BatchBuilder(options_);
  return batch;
}

Bytes BatchBuilder::finish(Compression codec, Compressor& compressor) {
  Bytes plain = finish();
  if (codec == Compression::none) return plain;
  const BatchView batch(plain.span());
  return recompress(batch, batch.body(), codec, compressor);
}

Bytes with_records(BatchView batch, std::span<const Record> records,
                   std::optional<int64_t> delete_horizon_ms) {
  ByteBuffer out(records.empty() ? BatchView::header_size : batch.size());
  out.append(batch.bytes().first(BatchView::header_size));
  const int64_t base_timestamp_ms =
      delete_horizon_ms.value_or(records.empty() ? -1 : records.front().timestamp_ms);
  int64_t max_timestamp_ms = records.empty() ? batch.max_timestamp_ms() : -1;
  for (const Record& record : records) {
    max_timestamp_ms = std::max(max_timestamp_ms, record.timestamp_ms);
    put_record_start(out, record, base_timestamp_ms, record.offset - batch.base_offset(),
                     record.encoded_headers.size());
    out.append(record.encoded_headers);
  }
  const int attributes =
      (batch.attributes() & ~(batch_layout::compression_bits | batch_layout::delete_horizon_bit)) |
      (delete_horizon_ms ? batch_layout::delete_horizon_bit : 0);
  store_big_endian(out.data() + batch_layout::attributes, static_cast<int16_t>(attributes));
  store_big_endian(out.data() + batch_layout::base_timestamp, base_timestamp_ms);
  store_big_endian(out.data() + batch_layout::max_timestamp, max_timestamp_ms);
  store_big_endian(out.data() + batch_layout::record_count, static_cast<int32_t>(records.size()));
  return seal(std::move(out));
}

Bytes recompress(BatchView batch, ByteSpan records, Compression codec, Compressor& compressor,
                 std::optional<int32_t> level) {
  ByteBuffer out;
  out.append(batch.bytes().first(BatchView::header_size));
  const int attributes = (batch.attributes() & ~batch_layout::compression_bits) | static_cast<int>(codec);
  store_big_endian(out.data() + batch_layout::attributes, static_cast<int16_t>(attributes));
  compressor.compress(codec, records, out, level);
  return seal(std::move(out));
}

}  // namespace skidway::protocol
