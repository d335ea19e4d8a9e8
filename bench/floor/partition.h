// The least that a partition must do: check a batch's CRC, number it, write it and find it again.
// Writes are gathered, so unlike a broker's, they may still be in the process when they are acknowledged.
#pragma once

#include <fcntl.h>
#include <isa-l/crc.h>
#include <unistd.h>

#include <algorithm>
#include <string>
#include <vector>

#include "wire.h"

namespace skidway::bench {

class Partition {
 public:
  explicit Partition(const std::string& path)
      : file_(require(open(path.c_str(), O_RDWR | O_CREAT | O_TRUNC, 0644), "open")) {}

  int64_t end_offset() const { return ends_.back().offset; }

  void append(std::span<uint8_t> batch) {
    const std::span<uint8_t> checked = batch.subspan(crc_at + 4);
    if (~crc32_iscsi(checked.data(), static_cast<int>(checked.size()), ~0U) !=
        load_big_endian<uint32_t>(&batch[crc_at])) {
      errx(1, "a batch has the wrong CRC");
    }
    store_big_endian(batch.data(), end_offset());
    ends_.push_back(
        {end_offset() + load_big_endian<int32_t>(&batch[count_at]), ends_.back().position + batch.size()});
    if (tail_.size() >= gathered_bytes) {
      written_ += require(write(file_, tail_.data(), tail_.size()), "write");
      tail_.clear();
    }
    tail_.insert(tail_.end(), batch.begin(), batch.end());
  }

  // Writes, with their length, committed batches from the one that starts at `offset`.
  void read(int64_t offset, size_t limit, Output& out) const {
    const size_t from = position_of(offset);
    const bool in_tail = from >= written_;
    const size_t size =
        std::min(limit, std::min(position_of(committed), in_tail ? SIZE_MAX : written_) - from);
    out.put(static_cast<int32_t>(size));
    if (in_tail) return out.put_bytes(std::span(tail_).subspan(from - written_, size));
    require(pread(file_, out.extend(size), size, static_cast<off_t>(from)), "read");
  }

  int64_t committed = 0;

 private:
  static constexpr size_t crc_at = 17, count_at = 57;
  static constexpr size_t gathered_bytes = 64 << 10;

  struct End {
    int64_t offset;
    size_t position;
  };

  size_t position_of(int64_t offset) const {
    return std::ranges::lower_bound(ends_, offset, {}, &End::offset)->position;
  }

  int file_;
  size_t written_ = 0;
  std::vector<uint8_t> tail_;
  std::vector<End> ends_{{0, 0}};
};

}  // namespace skidway::bench
