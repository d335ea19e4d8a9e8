// The four codecs of record batches. Both classes keep their libraries' contexts between calls, so make one
// for each loop and use it for everything there. They cost nothing until they are used.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "base/bytes.h"
#include "base/result.h"

namespace skidway::protocol {

// The numbers are those in a batch's attributes.
enum class Compression : uint8_t { none, gzip, snappy, lz4, zstd };

std::string_view compression_name(Compression codec);
std::optional<Compression> parse_compression(std::string_view name);

class Compressor {
 public:
  Compressor();
  ~Compressor();

  // Appends to `output`, in the framing that Kafka's Java client writes. `level` means what it does in
  // compression.<codec>.level; without one, the codec runs at Kafka's default.
  void compress(Compression codec, ByteSpan input, ByteBuffer& output, std::optional<int32_t> level = {});

 private:
  struct Contexts;
  std::unique_ptr<Contexts> contexts_;
};

class Decompressor {
 public:
  static constexpr size_t default_limit = size_t{256} << 20;

  Decompressor();
  ~Decompressor();

  // The result lasts until the next call; without compression it is `input`. Takes snappy raw or in xerial
  // framing, and frames with or without their content size. Fails with `Failure::no_space` if there is more
  // than `limit`, and with `Failure::corrupt` otherwise.
  Result<ByteSpan> decompress(Compression codec, ByteSpan input, size_t limit = default_limit);

 private:
  struct Contexts;
  std::unique_ptr<Contexts> contexts_;
};

}  // namespace skidway::protocol
