#include "protocol/compression.h"

#include <libdeflate.h>
#include <lz4frame.h>
#include <lz4hc.h>
#include <snappy-c.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <array>

#include "base/big_endian.h"

namespace skidway::protocol {
namespace {

constexpr std::array<std::string_view, 5> names = {"none", "gzip", "snappy", "lz4", "zstd"};

// A magic of eight bytes, then the framing's version and the oldest version that can read it.
constexpr std::array<uint8_t, 16> xerial_header = {0x82, 'S', 'N', 'A', 'P', 'P', 'Y', 0,
                                                   0,    0,   0,   1,   0,   0,   0,   1};
constexpr size_t xerial_magic_size = 8;
constexpr size_t xerial_block_size = size_t{32} << 10;

// A library's context, made at its first use.
template <class T, auto destroy>
class Lazy {
 public:
  template <class Create>
  T* get(Create create) {
    if (!context_) context_.reset(create());
    SKIDWAY_CHECK(context_ != nullptr, "there is memory for a compression context");
    return context_.get();
  }

 private:
  struct Destroy {
    void operator()(T* context) const { destroy(context); }
  };
  std::unique_ptr<T, Destroy> context_;
};

// `write(to, bound)` fills at most `bound` bytes and says how many.
template <class Write>
void append_up_to(ByteBuffer& output, size_t bound, Write write) {
  const size_t start = output.size();
  const size_t written = write(output.extend(bound), bound);
  SKIDWAY_CHECK(written > 0 && written <= bound, "compressed bytes fit within their codec's bound");
  output.resize(start + written);
}

void compress_snappy(ByteSpan input, ByteBuffer& output) {
  output.append(xerial_header);
  while (!input.empty()) {
    const std::string_view block = as_text(input.first(std::min(input.size(), xerial_block_size)));
    input = input.subspan(block.size());
    const size_t bound = sizeof(int32_t) + snappy_max_compressed_length(block.size());
    append_up_to(output, bound, [&](uint8_t* to, size_t size) {
      size -= sizeof(int32_t);
      snappy_compress(block.data(), block.size(), reinterpret_cast<char*>(to + sizeof(int32_t)), &size);
      store_big_endian(to, static_cast<int32_t>(size));
      return sizeof(int32_t) + size;
    });
  }
}

void compress_lz4(ByteSpan input, ByteBuffer& output, std::optional<int32_t> level) {
  LZ4F_preferences_t preferences{};
  // Kafka takes its default level to mean the fast mode, and any other to mean high compression.
  constexpr int32_t fast_level = 9;
  if (level && level != fast_level) preferences.compressionLevel = std::max(*level, LZ4HC_CLEVEL_MIN);
  // Kafka's Java client reads no other kind of block.
  preferences.frameInfo.blockMode = LZ4F_blockIndependent;
  append_up_to(output, LZ4F_compressFrameBound(input.size(), &preferences), [&](uint8_t* to, size_t bound) {
    return LZ4F_compressFrame(to, bound, input.data(), input.size(), &preferences);
  });
}

// Each codec's attempt to decompress into a buffer of a fixed size. If that is too small, the attempt is
// repeated in a larger one. So memory follows what really comes out, and never what the input announces.
enum class Outcome : uint8_t { done, needs_room, damaged };

struct Room {
  uint8_t* next;
  size_t left;

  void use(size_t count) {
    next += count;
    left -= count;
  }
};

Outcome expand_gzip(libdeflate_decompressor* context, ByteSpan input, Room& room) {
  do {
    size_t read = 0;
    size_t written = 0;
    const libdeflate_result result = libdeflate_gzip_decompress_ex(context, input.data(), input.size(),
                                                                   room.next, room.left, &read, &written);
    if (result == LIBDEFLATE_INSUFFICIENT_SPACE) return Outcome::needs_room;
    if (result != LIBDEFLATE_SUCCESS) return Outcome::damaged;
    input = input.subspan(read);
    room.use(written);
  } while (!input.empty());
  return Outcome::done;
}

Outcome expand_snappy_block(ByteSpan input, Room& room) {
  const std::string_view block = as_text(input);
  size_t size = room.left;
  const snappy_status status =
      snappy_uncompress(block.data(), block.size(), reinterpret_cast<char*>(room.next), &size);
  // That verdict comes from the announced size alone.
  if (status == SNAPPY_BUFFER_TOO_SMALL &&
      snappy_validate_compressed_buffer(block.data(), block.size()) == SNAPPY_OK) {
    return Outcome::needs_room;
  }
  if (status != SNAPPY_OK) return Outcome::damaged;
  room.use(size);
  return Outcome::done;
}

Outcome expand_snappy(ByteSpan input, Room& room) {
  const bool framed = input.size() >= xerial_header.size() &&
                      std::equal(input.begin(), input.begin() + xerial_magic_size, xerial_header.begin());
  if (!framed) return expand_snappy_block(input, room);
  for (input = input.subspan(xerial_header.size()); !input.empty();) {
    if (input.size() < sizeof(uint32_t)) return Outcome::damaged;
    const size_t size = load_big_endian<uint32_t>(input.data());
    input = input.subspan(sizeof(uint32_t));
    if (size > input.size()) return Outcome::damaged;
    if (const Outcome outcome = expand_snappy_block(input.first(size), room); outcome != Outcome::done)
      return outcome;
    input = input.subspan(size);
  }
  return Outcome::done;
}

LZ4F_dctx* create_lz4_context() {
  LZ4F_dctx* context = nullptr;
  LZ4F_createDecompressionContext(&context, LZ4F_VERSION);
  return context;
}

// Kafka's Java client reads one frame of independent blocks, so anything else would stall its consumers.
Outcome expand_lz4(LZ4F_dctx* context, ByteSpan input, Room& room) {
  LZ4F_frameInfo_t frame{};
  size_t header_size = input.size();
  if (LZ4F_isError(LZ4F_getFrameInfo(context, &frame, input.data(), &header_size)) != 0 ||
      frame.frameType != LZ4F_frame || frame.blockMode != LZ4F_blockIndependent) {
    return Outcome::damaged;
  }
  input = input.subspan(header_size);
  size_t read = input.size();
  size_t written = room.left;
  const size_t wanted = LZ4F_decompress(context, room.next, &written, input.data(), &read, nullptr);
  if (LZ4F_isError(wanted) != 0) return Outcome::damaged;
  room.use(written);
  if (wanted == 0) return read == input.size() ? Outcome::done : Outcome::damaged;
  return room.left == 0 ? Outcome::needs_room : Outcome::damaged;
}

Outcome expand_zstd(ZSTD_DCtx* context, ByteSpan input, Room& room) {
  const size_t written = ZSTD_decompressDCtx(context, room.next, room.left, input.data(), input.size());
  if (ZSTD_getErrorCode(written) == ZSTD_error_dstSize_tooSmall) return Outcome::needs_room;
  if (ZSTD_isError(written) != 0) return Outcome::damaged;
  room.use(written);
  return Outcome::done;
}

}  // namespace

std::string_view compression_name(Compression codec) {
  const auto index = static_cast<size_t>(codec);
  return index < names.size() ? names[index] : "unknown";
}

std::optional<Compression> parse_compression(std::string_view name) {
  const auto* found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Compression>(found - names.begin());
}

struct Compressor::Contexts {
  std::array<Lazy<libdeflate_compressor, libdeflate_free_compressor>, 10> gzip_by_level;
  Lazy<ZSTD_CCtx, ZSTD_freeCCtx> zstd;
};

Compressor::Compressor() : contexts_(std::make_unique<Contexts>()) {}
Compressor::~Compressor() = default;

void Compressor::compress(Compression codec, ByteSpan input, ByteBuffer& output,
                          std::optional<int32_t> level) {
  switch (codec) {
    case Compression::none:
      return output.append(input);
    case Compression::gzip: {
      constexpr int32_t usual_effort = 6;
      const int32_t effort = level && *level >= 1 && *level <= 9 ? *level : usual_effort;
      libdeflate_compressor* context = contexts_->gzip_by_level[static_cast<size_t>(effort)].get(
          [&] { return libdeflate_alloc_compressor(effort); });
      return append_up_to(output, libdeflate_gzip_compress_bound(context, input.size()),
                          [&](uint8_t* to, size_t bound) {
                            return libdeflate_gzip_compress(context, input.data(), input.size(), to, bound);
                          });
    }
    case Compression::snappy:
      return compress_snappy(input, output);
    case Compression::lz4:
      return compress_lz4(input, output, level);
    case Compression::zstd:
      return append_up_to(output, ZSTD_compressBound(input.size()), [&](uint8_t* to, size_t bound) {
        return ZSTD_compressCCtx(contexts_->zstd.get(ZSTD_createCCtx), to, bound, input.data(), input.size(),
                                 level.value_or(ZSTD_CLEVEL_DEFAULT));
      });
  }
}

struct Decompressor::Contexts {
  Lazy<libdeflate_decompressor, libdeflate_free_decompressor> gzip;
  Lazy<LZ4F_dctx, LZ4F_freeDecompressionContext> lz4;
  Lazy<ZSTD_DCtx, ZSTD_freeDCtx> zstd;
  Bytes buffer;

  Outcome expand(Compression codec, ByteSpan input, Room& room) {
    switch (codec) {
      case Compression::gzip:
        return expand_gzip(gzip.get(libdeflate_alloc_decompressor), input, room);
      case Compression::snappy:
        return expand_snappy(input, room);
      case Compression::lz4: {
        const Outcome outcome = expand_lz4(lz4.get(create_lz4_context), input, room);
        // Resetting is not enough: it keeps what was left of an unfinished frame's content size.
        if (outcome != Outcome::done) lz4 = {};
        return outcome;
      }
      case Compression::zstd:
        return expand_zstd(zstd.get(ZSTD_createDCtx), input, room);
      default:
        return Outcome::damaged;
    }
  }
};

Decompressor::Decompressor() : contexts_(std::make_unique<Contexts>()) {}
Decompressor::~Decompressor() = default;

Result<ByteSpan> Decompressor::decompress(Compression codec, ByteSpan input, size_t limit) {
  if (codec == Compression::none) return input;
  // Only the pages that are written to become resident, so the first buffer can be generous.
  constexpr size_t usual_size = size_t{4} << 20;
  Bytes& buffer = contexts_->buffer;
  const size_t expected_size = std::max(usual_size, 8 * input.size());
  if (buffer.empty() || buffer.size() > 4 * expected_size) buffer = Bytes::uninitialized(usual_size);

  for (;;) {
    const size_t size = std::min(buffer.size(), limit);
    Room room{buffer.mutable_data(), size};
    const Outcome outcome = contexts_->expand(codec, input, room);
    if (outcome == Outcome::done) return buffer.span().first(size - room.left);
    if (outcome == Outcome::damaged) {
      return fail(Failure::corrupt, "the records are not valid {} data", compression_name(codec));
    }
    if (size == limit) return fail(Failure::no_space, "the records decompress to more than {} bytes", limit);
    buffer = Bytes::uninitialized(std::min(4 * size, limit));
  }
}

}  // namespace skidway::protocol
