// Finding damage in stored records before anyone is given them. It all blocks.
#pragma once

#include <optional>
#include <string>

#include "log/batch_reader.h"
#include "log/log.h"

namespace skidway::log {

// Reads cold records, which also brings them into the page cache, and cuts them short before the first batch
// that is damaged or cannot be read. Says whether there was one.
bool drop_damaged(Records& records);

// Reads a segment through, a piece at a time.
class Inspection {
 public:
  // The range may reach past the end of the file. For `may_have_gaps`, see `ends_early`.
  Inspection(runtime::Disk& disk, std::string path, BatchRange range, bool may_have_gaps)
      : disk_(disk), path_(std::move(path)), range_(range), may_have_gaps_(may_have_gaps) {}

  // Gives each sound batch to `take`, until about `bytes` have been read.
  void step(size_t bytes, const std::function<void(const protocol::BatchView&)>& take = nullptr);
  bool done() const { return done_; }

  // Both say where the sound batches end so far.
  uint32_t position() const { return reader_ ? reader_->position() : 0; }
  Offset next_offset() const { return reader_ ? reader_->next_offset() : range_.first_offset; }
  // It names the file and the position.
  const std::optional<Error>& damage() const { return damage_; }

 private:
  Result<> read(size_t bytes, const std::function<void(const protocol::BatchView&)>& take);

  runtime::Disk& disk_;
  std::string path_;
  BatchRange range_;
  bool may_have_gaps_;
  std::optional<BatchReader> reader_;
  bool done_ = false;
  std::optional<Error> damage_;
};

}  // namespace skidway::log
