#include "protocol/record_batch.h"

#include <gtest/gtest.h>
#include <lz4frame.h>
#include <snappy-c.h>
#include <zstd.h>

#include <set>
#include <tuple>

#include "protocol/batch_validation.h"
#include "runtime/random.h"

namespace skidway::protocol {
namespace {

constexpr std::array codecs = {Compression::none, Compression::gzip, Compression::snappy, Compression::lz4,
                               Compression::zstd};

class Batches : public testing::Test {
 protected:
  Bytes batch_at(std::initializer_list<int64_t> timestamps, Compression codec = Compression::none,
                 BatchOptions options = {}) {
    BatchBuilder builder(options);
    for (const int64_t timestamp : timestamps) builder.add(timestamp, std::nullopt, as_bytes("value"));
    return builder.finish(codec, compressor);
  }

  template <class T>
  static Bytes with_field(Bytes batch, size_t position, T value) {
    store_big_endian(batch.mutable_data() + position, value);
    update_crc(batch.mutable_data());
    return batch;
  }

  ErrorCode verdict(const Bytes& batch, const BatchRules& rules = {}) {
    const auto checked = validator.validate(batch, rules);
    return checked ? ErrorCode::none : checked.error().code;
  }

  std::string random_text(size_t longest) {
    std::string text(random.below(longest), 'a');
    for (char& letter : text) letter = static_cast<char>('a' + random.below(4));
    return text;
  }

  runtime::Random random{7};
  Compressor compressor;
  Decompressor decompressor;
  BatchValidator validator;
};

TEST_F(Batches, ChecksumIsCastagnolis) {
  EXPECT_EQ(crc32c(as_bytes("123456789")), 0xe3069283U);
  EXPECT_EQ(crc32c(as_bytes("6789"), crc32c(as_bytes("12345"))), 0xe3069283U);
}

TEST_F(Batches, RandomRecordsSurviveEveryCodec) {
  struct Written {
    int64_t timestamp_ms;
    std::optional<std::string> key;
    std::string value;
  };
  for (size_t round = 0; round < 40; ++round) {
    std::vector<Written> written(1 + random.below(30));
    BatchBuilder builder;
    const RecordHeader headers[] = {{"trace", as_bytes("id")}, {"null", std::nullopt}};
    for (auto& [timestamp_ms, key, value] : written) {
      timestamp_ms = static_cast<int64_t>(random.below(1ULL << 45));
      if (random.one_in(2)) key = random_text(20);
      value = random_text(random.one_in(20) ? 100000 : 200);
      builder.add(timestamp_ms, key ? std::optional(as_bytes(*key)) : std::nullopt, as_bytes(value), headers);
    }
    const Bytes bytes =
        validator.validate(builder.finish(codecs[round % codecs.size()], compressor), {}).value();
    set_base_offset(bytes.mutable_data(), Offset(100));
    const BatchView batch = BatchView::parse(bytes.span()).value();
    EXPECT_TRUE(batch.crc_matches());
    EXPECT_EQ(batch.end_offset(), Offset(100) + std::ssize(written));

    const std::vector<Record> records = read_records(batch, decompressor).value();
    ASSERT_EQ(records.size(), written.size());
    for (size_t i = 0; i < records.size(); ++i) {
      EXPECT_EQ(records[i].offset, Offset(100) + static_cast<int64_t>(i));
      EXPECT_EQ(records[i].timestamp_ms, written[i].timestamp_ms);
      EXPECT_EQ(records[i].key ? std::optional(as_text(*records[i].key)) : std::nullopt, written[i].key);
      EXPECT_EQ(as_text(records[i].value.value()), written[i].value);
      EXPECT_EQ(as_text(records[i].headers().at(0).value.value()), "id");
      EXPECT_FALSE(records[i].headers().at(1).value);
    }
  }
}

TEST_F(Batches, AnAcceptedBatchIsReadableWhateverWasDoneToIt) {
  int refused = 0;
  for (size_t round = 0; round < 3000; ++round) {
    const Bytes bytes = batch_at({5, 9, 7}, codecs[round % codecs.size()]);
    const size_t position = batch_layout::attributes + random.below(bytes.size() - batch_layout::attributes);
    const auto accepted =
        validator.validate(with_field(bytes, position, static_cast<uint8_t>(random.next())), {});
    refused += accepted ? 0 : 1;
    if (!accepted) continue;
    const BatchView batch(accepted->span());
    EXPECT_TRUE(batch.crc_matches());
    EXPECT_EQ(read_records(batch, decompressor).value().size(), 3U);
  }
  EXPECT_GT(refused, 1000);
  for (const Compression codec : codecs) EXPECT_EQ(verdict(batch_at({1}, codec)), ErrorCode::none);
}

TEST_F(Batches, SplittingStopsAtAPartOfABatch) {
  ByteBuffer bytes;
  const Bytes one = batch_at({1});
  for (int i = 0; i < 3; ++i) bytes.append(one.span());
  BatchSplitter torn(bytes.span().first(bytes.size() - 1));
  while (torn.next()) continue;
  EXPECT_EQ(torn.consumed(), 2 * one.size());
  EXPECT_FALSE(torn.malformed());

  store_big_endian<int32_t>(bytes.data() + one.size() + batch_layout::length, -12);
  BatchSplitter damaged(bytes.span());
  while (damaged.next()) continue;
  EXPECT_EQ(damaged.consumed(), one.size());
  EXPECT_TRUE(damaged.malformed());
  EXPECT_EQ(verdict(bytes.take()), ErrorCode::invalid_record);
}

TEST_F(Batches, ControlBatchesAreBuiltButNotTakenFromClients) {
  BatchBuilder builder;
  builder.add_control(1, ControlType::leader_change, as_bytes("x"));
  const Bytes bytes = builder.finish();
  EXPECT_EQ(control_type(read_records(BatchView(bytes.span()), decompressor)->at(0)),
            ControlType::leader_change);
  EXPECT_EQ(verdict(bytes), ErrorCode::invalid_record);
}

TEST_F(Batches, BadHeadersGetKafkasCodes) {
  const Bytes flipped = batch_at({1});
  flipped.mutable_data()[flipped.size() - 2] ^= 1;
  EXPECT_EQ(verdict(flipped), ErrorCode::corrupt_message);
  EXPECT_EQ(verdict(Bytes()), ErrorCode::invalid_record);
  EXPECT_EQ(verdict(with_field<int8_t>(batch_at({1}), batch_layout::magic, 1)), ErrorCode::invalid_record);
  EXPECT_EQ(verdict(with_field<int32_t>(batch_at({1}), batch_layout::record_count, 2)),
            ErrorCode::invalid_record);
  EXPECT_EQ(verdict(batch_at({1}, Compression::none, {.producer_id = ProducerId(1)})),
            ErrorCode::invalid_record);
  EXPECT_EQ(verdict(batch_at({1}), {.max_batch_bytes = 70}), ErrorCode::message_too_large);
  EXPECT_EQ(verdict(batch_at({1}, Compression::zstd), {.zstd_allowed = false}),
            ErrorCode::unsupported_compression_type);
}

TEST_F(Batches, BadRecordsAreNamed) {
  const BatchRules window{.now_ms = 100, .timestamp_before_max_ms = 10, .timestamp_after_max_ms = 10};
  const Rejection late = validator.validate(batch_at({90, 111, -1, 89, 110}), window).error();
  EXPECT_EQ(late.code, ErrorCode::invalid_timestamp);
  ASSERT_EQ(late.records.size(), 2U);
  EXPECT_EQ(late.records[0].index, 1);
  EXPECT_EQ(late.records[1].index, 3);
  EXPECT_EQ(verdict(batch_at({1}, Compression::lz4), {.require_keys = true}), ErrorCode::invalid_record);
}

TEST_F(Batches, TheBrokerSetsTheLargestTimestampAndTheTopicsCodec) {
  const Bytes lying =
      with_field<int64_t>(batch_at({5, 9, 7}, Compression::gzip), batch_layout::max_timestamp, 1);
  const Bytes fixed = validator.validate(lying, {}).value();
  EXPECT_EQ(fixed.data(), lying.data());
  EXPECT_EQ(BatchView(fixed.span()).max_timestamp_ms(), 9);
  EXPECT_TRUE(BatchView(fixed.span()).crc_matches());

  const Bytes stamped =
      validator.validate(fixed, {.now_ms = 42, .log_append_time = true, .compression = Compression::zstd})
          .value();
  const BatchView batch(stamped.span());
  EXPECT_EQ(batch.compression(), Compression::zstd);
  EXPECT_TRUE(batch.crc_matches());
  EXPECT_EQ(read_records(batch, decompressor)->at(0).timestamp_ms, 42);
}

TEST_F(Batches, EveryLevelOfACodecCanBeReadBack) {
  const std::string text = random_text(20'000) + random_text(20'000);
  for (const auto& [codec, lowest, highest] :
       {std::tuple(Compression::gzip, -1, 9), std::tuple(Compression::lz4, 1, 17),
        std::tuple(Compression::zstd, -7, 22)}) {
    std::set<size_t> sizes;
    for (int level = lowest; level <= highest; ++level) {
      ByteBuffer packed;
      compressor.compress(codec, as_bytes(text), packed, level);
      EXPECT_TRUE(as_text(decompressor.decompress(codec, packed.span()).value()) == text) << level;
      sizes.insert(packed.size());
    }
    EXPECT_GT(sizes.size(), 2) << compression_name(codec);
  }
}

TEST_F(Batches, OnlyARecordOfACompressedBatchCanDecompressToTooMuch) {
  // Each record has six bytes besides its value.
  EXPECT_EQ(verdict(batch_at({1, 2, 3}, Compression::lz4), {.max_decompressed_record_bytes = 11}),
            ErrorCode::none);
  EXPECT_EQ(verdict(batch_at({1, 2, 3}, Compression::lz4), {.max_decompressed_record_bytes = 10}),
            ErrorCode::invalid_record);
  EXPECT_EQ(verdict(batch_at({1, 2, 3}), {.max_decompressed_record_bytes = 10}), ErrorCode::none);
}

TEST_F(Batches, ExpansionIsBounded) {
  const std::string zeros(5 << 20, '\0');
  for (const Compression codec : std::span(codecs).subspan(1)) {
    ByteBuffer packed;
    compressor.compress(codec, as_bytes(zeros), packed);
    EXPECT_EQ(decompressor.decompress(codec, packed.span(), zeros.size() - 1).error().kind,
              Failure::no_space);
    EXPECT_TRUE(as_text(decompressor.decompress(codec, packed.span(), zeros.size()).value()) == zeros);
    EXPECT_EQ(decompressor.decompress(codec, packed.span().first(packed.size() - 1)).error().kind,
              Failure::corrupt);
  }
  const auto announced = decompressor.decompress(Compression::snappy, as_bytes("\xff\xff\xff\x7f"));
  EXPECT_EQ(announced.error().kind, Failure::corrupt);
}

TEST_F(Batches, TakesTheFramingsOfOtherClients) {
  const std::string text = random_text(50000);
  std::string packed(100000, '\0');
  const auto unpack = [&](Compression codec, size_t size) {
    return as_text(decompressor.decompress(codec, as_bytes(packed).first(size)).value());
  };

  size_t size = packed.size();
  snappy_compress(text.data(), text.size(), packed.data(), &size);
  EXPECT_EQ(unpack(Compression::snappy, size), text);

  LZ4F_preferences_t sized{};
  sized.frameInfo.contentSize = text.size();
  sized.frameInfo.contentChecksumFlag = LZ4F_contentChecksumEnabled;
  size = LZ4F_compressFrame(packed.data(), packed.size(), text.data(), text.size(), &sized);
  EXPECT_EQ(unpack(Compression::lz4, size), text);

  ZSTD_CCtx* context = ZSTD_createCCtx();
  ZSTD_CCtx_setParameter(context, ZSTD_c_contentSizeFlag, 0);
  size = ZSTD_compress2(context, packed.data(), packed.size(), text.data(), text.size());
  ZSTD_freeCCtx(context);
  EXPECT_EQ(unpack(Compression::zstd, size), text);
}

}  // namespace
}  // namespace skidway::protocol
