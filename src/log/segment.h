// One .log file with its indexes. Appended batches wait in memory until `write`, and reads see both parts.
// A segment is tied to no loop, and opens its file only when it needs it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/ids.h"
#include "base/result.h"
#include "log/batch_header.h"
#include "log/index.h"
#include "runtime/disk.h"
#include "runtime/payload.h"

namespace skidway::log {

constexpr uint32_t default_index_interval_bytes = 4096;

class Segment {
 public:
  // Returns false to stop at this batch.
  using Visitor = std::function<bool(const BatchHeader&, uint32_t position)>;

  struct Damage {
    uint32_t position = 0;
    std::string_view reason;
  };

  // `suffix` is a literal, which ends the name of each of its files.
  Segment(runtime::Disk& disk, const std::string& folder, Offset base_offset, std::string_view suffix = {});

  // Takes in what the files hold, and checks every batch from `trusted` on and any that the indexes do not
  // cover. The segment then ends before the first damage. No file is changed.
  Result<> load(Offset trusted, bool indexes_were_synced);
  const std::optional<Damage>& damage() const { return damage_; }

  Offset base_offset() const { return base_offset_; }
  Offset end_offset() const { return end_offset_; }
  uint32_t size() const { return size_; }
  uint32_t written_size() const { return written_size_; }
  int64_t max_timestamp_ms() const { return largest_.timestamp_ms; }
  // That of its first batch.
  int64_t first_timestamp_ms() const { return first_timestamp_ms_; }
  bool recently_written(uint32_t position) const { return !recent_.empty() && position >= recent_since_; }
  std::string path(std::string_view extension = ".log") const {
    return fmt::format("{}{}{}", stem_, extension, suffix_);
  }

  // `add` accounts for a batch; `queue` takes the bytes of those that were added since it was last called.
  void add(const BatchHeader& batch, uint32_t index_interval_bytes);
  void queue(Bytes batches) { unwritten_.push_back(std::move(batches)); }
  std::span<const Bytes> unwritten() const { return unwritten_; }
  // Creates the file if need be, and writes what is queued. That stays queued until `note_written`.
  Result<> write();
  Result<> note_written();
  Result<> store_indexes();
  size_t index_entries() const { return std::max(offsets_.count(), times_.count()); }
  bool indexes_complete() const { return offsets_.complete() && times_.complete(); }
  // Forgets the batch that starts at `position` and all after it. No file is changed.
  Result<> cut(uint32_t position);
  uint64_t offset_index_bytes() const { return offsets_.stored_bytes(); }
  uint64_t time_index_bytes() const { return times_.stored_bytes(); }

  // Where the first batch that ends at or after `offset` starts.
  Result<uint32_t> position_of(Offset offset);
  // Where the first batch with a timestamp of at least `timestamp_ms` starts.
  Result<uint32_t> position_of_timestamp(int64_t timestamp_ms);
  // The last start or end of a batch that is not after `position`.
  Result<uint32_t> boundary_before(uint32_t position);
  // Visits the batches from `position` on. Returns where it stopped.
  Result<uint32_t> scan(uint32_t position, const Visitor& visit);
  Result<BatchHeader> header_at(uint32_t position);
  // What has been written comes as a file slice if `as_slice`, and is otherwise read into memory.
  Result<runtime::Payload> read(uint32_t position, uint32_t size, bool as_slice);

  // The same object for as long as any slice of it lives, so that the slices notice a truncation.
  Result<std::shared_ptr<runtime::File>> file();
  std::shared_ptr<runtime::File> file_if_open() const { return shared_file_.lock(); }
  void share_file(std::shared_ptr<runtime::File> file) {
    if (file) shared_file_ = file_ = std::move(file);
  }
  void close_file() { file_.reset(); }
  // Gives up what is kept only to be quick.
  void rest();
  // A copy of the written part, for a pool thread to read.
  Segment written_part() const;

  bool file_exists = false;
  bool name_synced = false;
  bool data_synced = true;
  // The indexes have been completed and synced since the last change.
  bool indexes_synced = false;
  size_t index_entries_synced = 0;

 private:
  struct Boundary {
    int32_t last_offset = -1;  // Of the batch before it, relative to the segment.
    uint32_t position = 0;
  };
  class Window;

  int32_t relative(Offset offset) const;
  void index(const BatchHeader& batch, uint32_t position, uint32_t index_interval_bytes);
  void note_timestamp(const BatchHeader& batch);
  Result<uint32_t> indexed_position(const Index<OffsetEntry>::Test& test);
  bool indexes_fit_file();
  Result<> check_from(uint32_t position);
  bool fits_file(TimeEntry entry);
  Result<> copy(uint32_t position, std::span<uint8_t> into);

  runtime::Disk* disk_;
  std::string stem_;
  std::string_view suffix_;
  Offset base_offset_;
  Offset end_offset_;
  uint32_t size_ = 0;
  uint32_t written_size_ = 0;
  int64_t first_timestamp_ms_ = -1;
  std::optional<Damage> damage_;
  TimeEntry largest_;
  Index<OffsetEntry> offsets_;
  Index<TimeEntry> times_;
  std::vector<Bytes> unwritten_;
  // Every boundary near the end, so that readers of the tail need neither index nor file to find theirs.
  std::vector<Boundary> recent_;
  // Where the appends began that have come since the last rest.
  uint32_t recent_since_ = 0;
  std::shared_ptr<runtime::File> file_;
  std::weak_ptr<runtime::File> shared_file_;
};

}  // namespace skidway::log
