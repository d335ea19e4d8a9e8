#include "protocol/batch_validation.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "protocol/record_batch.h"

namespace skidway::protocol {
namespace {

constexpr int64_t no_timestamp = -1;
constexpr size_t most_record_errors = 1000;

template <class... Args>
[[gnu::cold]] std::unexpected<Rejection> reject(ErrorCode code, fmt::format_string<Args...> message,
                                                Args&&... args) {
  return std::unexpected(Rejection{code, fmt::format(message, std::forward<Args>(args)...), {}});
}

Result<BatchView, Rejection> only_batch(ByteSpan bytes) {
  if (const std::optional<BatchView> batch = BatchView::parse(bytes)) {
    if (batch->size() == bytes.size()) return *batch;
    return reject(ErrorCode::invalid_record, "A partition's records must be exactly one batch.");
  }
  if (bytes.size() > batch_layout::magic && bytes[batch_layout::magic] < BatchView::current_magic) {
    return reject(
        ErrorCode::invalid_record,
        "The records are in format v{}, and only v2 is accepted. Use a client for Kafka 0.11 or later.",
        bytes[batch_layout::magic]);
  }
  const bool damaged = BatchSplitter(bytes).malformed();
  return reject(damaged ? ErrorCode::corrupt_message : ErrorCode::invalid_record,
                "The {} bytes of records do not hold a whole batch.", bytes.size());
}

Result<void, Rejection> check_size(size_t size, const BatchRules& rules) {
  if (size <= rules.max_batch_bytes) return {};
  return reject(ErrorCode::message_too_large,
                "The batch has {} bytes, and the topic's max.message.bytes is {}.", size,
                rules.max_batch_bytes);
}

Result<void, Rejection> check_header(BatchView batch, const BatchRules& rules) {
  if (!batch.crc_matches())
    return reject(ErrorCode::corrupt_message, "The batch does not match its checksum.");
  if (batch.compression() > Compression::zstd) {
    return reject(ErrorCode::invalid_record, "There is no compression codec {}.",
                  static_cast<int>(batch.compression()));
  }
  if (batch.compression() == Compression::zstd && !rules.zstd_allowed) {
    return reject(ErrorCode::unsupported_compression_type, "zstd needs version 7 or later of Produce.");
  }
  if (batch.base_offset() != Offset(0)) {
    return reject(ErrorCode::invalid_record, "The batch's base offset is {}, and must be 0.",
                  batch.base_offset());
  }
  if (batch.record_count() <= 0 || batch.last_offset_delta() != batch.record_count() - 1) {
    return reject(ErrorCode::invalid_record, "The batch has {} records, but its last offset delta is {}.",
                  batch.record_count(), batch.last_offset_delta());
  }
  if (batch.is_control()) return reject(ErrorCode::invalid_record, "Clients may not write control batches.");
  if (batch.has_delete_horizon())
    return reject(ErrorCode::invalid_record, "Clients may not set a delete horizon.");
  if (batch.producer_id().known() && (batch.base_sequence() < 0 || batch.producer_epoch() < 0)) {
    return reject(ErrorCode::invalid_record, "The batch of producer {} has no sequence or no epoch.",
                  batch.producer_id());
  }
  if (batch.is_transactional() && !batch.producer_id().known()) {
    return reject(ErrorCode::invalid_record, "The batch is transactional, but has no producer id.");
  }
  if (batch.has_log_append_time() && !rules.log_append_time) {
    return reject(ErrorCode::invalid_timestamp,
                  "Only the broker may give a batch the timestamp type LogAppendTime.");
  }
  return {};
}

int64_t saturating_sum(int64_t base, int64_t distance) {
  int64_t sum = 0;
  if (__builtin_add_overflow(base, distance, &sum)) return distance < 0 ? INT64_MIN : INT64_MAX;
  return sum;
}

[[gnu::cold]] void blame(Rejection& rejection, ErrorCode code, int32_t index, std::string message) {
  if (rejection.code != ErrorCode::invalid_timestamp) rejection.code = code;
  if (rejection.records.empty())
    rejection.message = fmt::format("Record {} of the batch is refused. {}", index, message);
  rejection.records.push_back({index, std::move(message)});
}

// Of a well-formed record, without the varint that gives its length.
size_t body_size(ByteSpan record) {
  const auto last_of_length = std::ranges::find_if(record, [](uint8_t byte) { return byte < 0x80; });
  return static_cast<size_t>(record.end() - last_of_length - 1);
}

// Gives the largest timestamp.
Result<int64_t, Rejection> check_records(BatchView batch, ByteSpan records, const BatchRules& rules) {
  const int64_t earliest_ms =
      rules.log_append_time ? INT64_MIN : saturating_sum(rules.now_ms, -rules.timestamp_before_max_ms);
  const int64_t latest_ms =
      rules.log_append_time ? INT64_MAX : saturating_sum(rules.now_ms, rules.timestamp_after_max_ms);
  int64_t largest_ms = no_timestamp;
  Rejection rejection;
  RecordReader reader(batch, records);
  // Seldom can a record be too large, so that is decided once.
  const bool check_sizes =
      batch.compression() != Compression::none && records.size() > rules.max_decompressed_record_bytes;
  const uint8_t* record_end = records.data();
  int32_t index = 0;
  for (Record record; reader.next(record); ++index) {
    if (check_sizes) {
      const uint8_t* start = std::exchange(record_end, std::to_address(record.encoded_headers.end()));
      if (const size_t size = body_size({start, record_end}); size > rules.max_decompressed_record_bytes) {
        return reject(ErrorCode::invalid_record,
                      "Record {} of the batch decompresses to {} bytes, and the topic's "
                      "max.decompressed.message.bytes is {}.",
                      index, size, rules.max_decompressed_record_bytes);
      }
    }
    const int64_t timestamp_ms = record.timestamp_ms;
    largest_ms = std::max(largest_ms, timestamp_ms);
    if (record.offset != Offset(index)) {
      blame(rejection, ErrorCode::invalid_record, index,
            fmt::format("Its offset delta is {}.", record.offset));
    } else if (rules.require_keys && !record.key) {
      blame(rejection, ErrorCode::invalid_record, index, "It has no key, which a compacted topic needs.");
    } else if ((timestamp_ms < earliest_ms || timestamp_ms > latest_ms) && timestamp_ms != no_timestamp) {
      blame(rejection, ErrorCode::invalid_timestamp, index,
            fmt::format("Its timestamp {} is outside the topic's range of {} to {}.", timestamp_ms,
                        earliest_ms, latest_ms));
    }
    if (rejection.records.size() == most_record_errors) break;
  }
  if (!rejection.records.empty()) return std::unexpected(std::move(rejection));
  if (reader.malformed()) {
    return reject(ErrorCode::invalid_record, "The batch is malformed after {} of its {} records.", index,
                  batch.record_count());
  }
  return largest_ms;
}

void stamp(const Bytes& bytes, int64_t max_timestamp_ms, bool log_append_time) {
  const BatchView batch(bytes.span());
  if (batch.max_timestamp_ms() == max_timestamp_ms && batch.has_log_append_time() == log_append_time) return;
  const int attributes = batch.attributes() | (log_append_time ? batch_layout::log_append_time_bit : 0);
  store_big_endian(bytes.mutable_data() + batch_layout::attributes, static_cast<int16_t>(attributes));
  store_big_endian(bytes.mutable_data() + batch_layout::max_timestamp, max_timestamp_ms);
  update_crc(bytes.mutable_data());
}

}  // namespace

Result<Bytes, Rejection> BatchValidator::validate(Bytes records, const BatchRules& rules) {
  const BatchView batch = SKIDWAY_TRY(only_batch(records.span()));
  SKIDWAY_TRY(check_size(batch.size(), rules));
  SKIDWAY_TRY(check_header(batch, rules));

  // Readers use the default limit, so nothing larger may be stored.
  const Result<ByteSpan> plain = decompressor_.decompress(batch.compression(), batch.body());
  if (!plain) {
    const bool too_large = plain.error().kind == Failure::no_space;
    return reject(too_large ? ErrorCode::message_too_large : ErrorCode::invalid_record,
                  "The batch is refused: {}.", plain.error().message);
  }
  const int64_t largest_ms = SKIDWAY_TRY(check_records(batch, *plain, rules));

  if (rules.compression && *rules.compression != batch.compression()) {
    records = recompress(batch, *plain, *rules.compression, compressor_, rules.compression_level);
    SKIDWAY_TRY(check_size(records.size(), rules));
  }
  stamp(records, rules.log_append_time ? rules.now_ms : largest_ms, rules.log_append_time);
  return records;
}

}  // namespace skidway::protocol
