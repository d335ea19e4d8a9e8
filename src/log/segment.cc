#include "log/segment.h"

#include <algorithm>
#include <array>

#include "log/batch_reader.h"
#include "log/folder.h"

namespace skidway::log {
namespace {

constexpr size_t max_recent_boundaries = 1024;
constexpr size_t max_unstored_index_entries = 512;
// Reaches from one index entry to the next.
constexpr uint32_t header_window_bytes = 4096 + 2 * BatchHeader::encoded_size;

}  // namespace

// Reads ahead, so that walking over small batches does not cost a system call for each.
class Segment::Window {
 public:
  explicit Window(Segment& segment) : segment_(segment) {}

  // Shorter than `size` only at the end of the segment.
  Result<ByteSpan> at(uint32_t position, uint32_t size) {
    const uint32_t available = segment_.size_ - position;
    size = std::min(size, available);
    if (position < start_ || position - start_ + size > buffer_.size()) {
      start_ = position;
      buffer_.resize(0);
      buffer_.extend(std::min(std::max(size, header_window_bytes), available));
      SKIDWAY_TRY(segment_.copy(position, {buffer_.data(), buffer_.size()}));
    }
    return buffer_.span().subspan(position - start_, size);
  }

 private:
  Segment& segment_;

  uint32_t start_ = 0;
  ByteBuffer buffer_;
};

Segment::Segment(runtime::Disk& disk, const std::string& folder, Offset base_offset, std::string_view suffix)
    : disk_(&disk),
      stem_(offset_file(folder, base_offset, "")),
      suffix_(suffix),
      base_offset_(base_offset),
      end_offset_(base_offset) {}

int32_t Segment::relative(Offset offset) const {
  return static_cast<int32_t>(std::clamp<int64_t>(offset - base_offset_, 0, INT32_MAX));
}

Result<> Segment::load(Offset trusted, bool indexes_were_synced) {
  file_exists = true;
  const uint64_t file_size = SKIDWAY_TRY(SKIDWAY_TRY(file())->size());
  if (file_size > UINT32_MAX) return fail(Failure::corrupt, "{} is larger than any segment can be", path());
  size_ = written_size_ = static_cast<uint32_t>(file_size);

  SKIDWAY_TRY(offsets_.load(*disk_, path(".index"), [&](const OffsetEntry& entry) {
    return entry.position < size_ && base_offset_ + entry.offset < trusted;
  }));
  // Kafka pads the indexes of an active segment with zeros.
  SKIDWAY_TRY(times_.load(*disk_, path(".timeindex"), [&](const TimeEntry& entry) {
    return (entry.timestamp_ms != 0 || entry.offset != 0) && base_offset_ + entry.offset < trusted;
  }));
  const int32_t timed_until = times_.last().offset;
  if (!indexes_were_synced || !times_.complete() || timed_until < 0) {
    SKIDWAY_TRY(offsets_.keep_where(*disk_, path(".index"),
                                    [&](const OffsetEntry& entry) { return entry.offset <= timed_until; }));
  }
  if (!indexes_fit_file()) {
    offsets_ = {};
    times_ = {};
  }
  largest_ = times_.last();
  SKIDWAY_TRY(check_from(offsets_.last().position));
  if (size_ > 0) first_timestamp_ms_ = header_at(0).value_or(BatchHeader()).max_timestamp_ms;
  times_.append(largest_);
  return {};
}

bool Segment::indexes_fit_file() {
  const OffsetEntry last = offsets_.last();
  if (last.offset >= 0) {
    const auto header = header_at(last.position);
    if (!header || header->base_offset > base_offset_ + last.offset) return false;
  }
  end_offset_ = Offset(INT64_MAX);
  const bool fits = fits_file(times_.last());
  end_offset_ = base_offset_;
  return fits;
}

bool Segment::fits_file(TimeEntry entry) {
  if (entry.offset < 0) return true;
  const auto position = position_of(base_offset_ + entry.offset);
  if (!position) return false;
  const auto header = header_at(*position);
  return header && header->max_timestamp_ms == entry.timestamp_ms;
}

Result<> Segment::check_from(uint32_t position) {
  BatchReader reader(SKIDWAY_TRY(file()), {position, size_, base_offset_});
  while (const std::optional<protocol::BatchView> batch = SKIDWAY_TRY(reader.next())) {
    index(*BatchHeader::parse(batch->bytes()), position, default_index_interval_bytes);
    position = reader.position();
  }
  if (reader.damage().empty()) return {};
  size_ = written_size_ = position;
  damage_ = {position, reader.damage()};
  return {};
}

void Segment::note_timestamp(const BatchHeader& batch) {
  if (batch.max_timestamp_ms > largest_.timestamp_ms) {
    largest_ = {batch.max_timestamp_ms, relative(batch.last_offset)};
  }
}

void Segment::index(const BatchHeader& batch, uint32_t position, uint32_t index_interval_bytes) {
  note_timestamp(batch);
  if (position - offsets_.last().position > index_interval_bytes) {
    offsets_.append({relative(batch.last_offset), position});
    times_.append(largest_);
  }
  end_offset_ = batch.last_offset + 1;
}

void Segment::add(const BatchHeader& batch, uint32_t index_interval_bytes) {
  if (recent_.empty()) {
    recent_.push_back({static_cast<int32_t>(end_offset_ - base_offset_ - 1), size_});
    recent_since_ = size_;
  }
  if (recent_.size() == max_recent_boundaries) {
    recent_.erase(recent_.begin(), recent_.begin() + max_recent_boundaries / 2);
  }
  if (size_ == 0) first_timestamp_ms_ = batch.max_timestamp_ms;
  index(batch, size_, index_interval_bytes);
  size_ += batch.size;
  recent_.push_back({relative(batch.last_offset), size_});
}

Result<std::shared_ptr<runtime::File>> Segment::file() {
  if (!file_) file_ = shared_file_.lock();
  if (!file_) {
    shared_file_ = file_ =
        SKIDWAY_TRY(disk_->open(path(), file_exists ? runtime::OpenMode::update : runtime::OpenMode::write));
    file_exists = true;
  }
  return file_;
}

Result<> Segment::write() {
  if (!file_) SKIDWAY_TRY(file());
  if (unwritten_.size() == 1) {
    SKIDWAY_TRY(file_->write(written_size_, unwritten_.front().span()));
  } else if (!unwritten_.empty()) {
    std::vector<ByteSpan> parts;
    parts.reserve(unwritten_.size());
    for (const Bytes& batches : unwritten_) parts.push_back(batches.span());
    SKIDWAY_TRY(file_->write(written_size_, parts));
  }
  return {};
}

Result<> Segment::note_written() {
  unwritten_.clear();
  written_size_ = size_;
  data_synced = indexes_synced = false;
  if (offsets_.unstored() < max_unstored_index_entries) return {};
  // The entries can wait in memory for room.
  const Result<> stored = store_indexes();
  return !stored && stored.error().kind == Failure::no_space ? Result<>() : stored;
}

Result<> Segment::store_indexes() {
  times_.append(largest_);
  SKIDWAY_TRY(offsets_.store(*disk_, path(".index")));
  return times_.store(*disk_, path(".timeindex"));
}

Result<> Segment::cut(uint32_t position) {
  if (position == size_) return {};
  const int32_t first_removed = relative(SKIDWAY_TRY(header_at(position)).base_offset);
  SKIDWAY_TRY(offsets_.keep_where(*disk_, path(".index"),
                                  [&](const OffsetEntry& entry) { return entry.position < position; }));
  SKIDWAY_TRY(times_.keep_where(*disk_, path(".timeindex"),
                                [&](const TimeEntry& entry) { return entry.offset < first_removed; }));
  std::erase_if(recent_, [&](const Boundary& boundary) { return boundary.position > position; });
  while (!unwritten_.empty() && size_ > position) {
    Bytes& last = unwritten_.back();
    const size_t removed = std::min<size_t>(last.size(), size_ - position);
    size_ -= static_cast<uint32_t>(removed);
    last = last.slice(0, last.size() - removed);
    if (last.empty()) unwritten_.pop_back();
  }
  size_ = position;
  written_size_ = std::min(written_size_, position);
  data_synced = indexes_synced = false;

  index_entries_synced = std::min(index_entries_synced, index_entries());
  largest_ = times_.last();
  end_offset_ = base_offset_;
  SKIDWAY_TRY(scan(offsets_.last().position, [this](const BatchHeader& batch, uint32_t /*position*/) {
    note_timestamp(batch);
    end_offset_ = batch.last_offset + 1;
    return true;
  }));
  return {};
}

Result<uint32_t> Segment::indexed_position(const Index<OffsetEntry>::Test& test) {
  const OffsetEntry entry = SKIDWAY_TRY(offsets_.last_where(*disk_, path(".index"), test));
  if (entry.position == 0 || entry.position >= size_) return 0;
  // An index is only a cache: one that is wrong costs time, and never gives a wrong answer.
  const auto header = header_at(entry.position);
  const bool fits =
      header && header->base_offset >= base_offset_ && header->base_offset <= base_offset_ + entry.offset;
  return fits ? entry.position : 0;
}

Result<uint32_t> Segment::position_of(Offset offset) {
  if (offset >= end_offset_) return size_;
  if (offset <= base_offset_) return 0;
  const int32_t wanted = relative(offset);
  if (!recent_.empty() && wanted > recent_.front().last_offset) {
    return std::prev(std::ranges::lower_bound(recent_, wanted, {}, &Boundary::last_offset))->position;
  }
  // From an earlier batch, so that the scan notices if the offset of the wanted one is damaged.
  const uint32_t from =
      SKIDWAY_TRY(indexed_position([&](const OffsetEntry& entry) { return entry.offset < wanted; }));
  return scan(from,
              [&](const BatchHeader& batch, uint32_t /*position*/) { return batch.last_offset < offset; });
}

Result<uint32_t> Segment::position_of_timestamp(int64_t timestamp_ms) {
  const TimeEntry earlier = SKIDWAY_TRY(times_.last_where(
      *disk_, path(".timeindex"), [&](const TimeEntry& entry) { return entry.timestamp_ms < timestamp_ms; }));
  return scan(
      fits_file(earlier) ? SKIDWAY_TRY(position_of(base_offset_ + earlier.offset)) : 0,
      [&](const BatchHeader& batch, uint32_t /*position*/) { return batch.max_timestamp_ms < timestamp_ms; });
}

Result<uint32_t> Segment::boundary_before(uint32_t position) {
  if (!recent_.empty() && position >= recent_.front().position) {
    return std::prev(std::ranges::upper_bound(recent_, position, {}, &Boundary::position))->position;
  }
  const uint32_t from =
      SKIDWAY_TRY(indexed_position([&](const OffsetEntry& entry) { return entry.position <= position; }));
  return scan(from, [&](const BatchHeader& batch, uint32_t start) { return start + batch.size <= position; });
}

Result<uint32_t> Segment::scan(uint32_t position, const Visitor& visit) {
  Window window(*this);
  Offset next = base_offset_;
  while (position < size_) {
    auto batch = BatchHeader::parse(SKIDWAY_TRY(window.at(position, BatchHeader::encoded_size)));
    if (!batch || batch->size > size_ - position)
      return damage_error(path(), position, "no whole batch starts there");
    if (batch->control && batch->transactional && batch->size <= header_window_bytes)
      batch = BatchHeader::parse(SKIDWAY_TRY(window.at(position, batch->size)));
    if (batch->base_offset < next) return damage_error(path(), position, "a batch's offset is out of order");
    if (!visit(*batch, position)) break;
    next = batch->last_offset + 1;
    position += batch->size;
  }
  return position;
}

Result<BatchHeader> Segment::header_at(uint32_t position) {
  std::array<uint8_t, BatchHeader::encoded_size> bytes{};
  if (size_ - position >= bytes.size()) SKIDWAY_TRY(copy(position, bytes));
  const auto batch = BatchHeader::parse(bytes);
  if (!batch || batch->size > size_ - position)
    return damage_error(path(), position, "no whole batch starts there");
  return *batch;
}

Result<> Segment::copy(uint32_t position, std::span<uint8_t> into) {
  if (position < written_size_) {
    const auto part = into.first(std::min<size_t>(into.size(), written_size_ - position));
    if (!file_) SKIDWAY_TRY(file());
    const size_t got = SKIDWAY_TRY(file_->read(position, part));
    if (got < part.size()) return damage_error(path(), position + got, "the file ends there, too early");
    position += static_cast<uint32_t>(got);
    into = into.subspan(got);
  }
  if (into.empty()) return {};
  const runtime::Payload rest = SKIDWAY_TRY(read(position, static_cast<uint32_t>(into.size()), false));
  uint8_t* to = into.data();
  for (const auto& part : rest.parts()) to = std::ranges::copy(part.memory.span(), to).out;
  return {};
}

Result<runtime::Payload> Segment::read(uint32_t position, uint32_t size, bool as_slice) {
  runtime::Payload payload;
  const uint32_t end = position + size;
  if (position < written_size_) {
    const uint32_t written = std::min(end, written_size_) - position;
    if (as_slice) {
      payload.append(runtime::FileSlice::of(SKIDWAY_TRY(file()), position, written));
    } else {
      Bytes bytes = Bytes::uninitialized(written);
      SKIDWAY_TRY(copy(position, {bytes.mutable_data(), bytes.size()}));
      payload.append(std::move(bytes));
    }
  }
  size_t start = written_size_;
  for (const Bytes& batches : unwritten_) {
    if (start >= end) break;
    const size_t from = std::max<size_t>(start, position);
    const size_t to = std::min<size_t>(start + batches.size(), end);
    if (from < to) payload.append(batches.slice(from - start, to - from));
    start += batches.size();
  }
  return payload;
}

void Segment::rest() {
  close_file();
  recent_ = std::vector<Boundary>();
  unwritten_.shrink_to_fit();
}

Segment Segment::written_part() const {
  Segment part = *this;
  part.unwritten_.clear();
  part.recent_.clear();
  part.size_ = written_size_;
  if (!unwritten_.empty()) part.end_offset_ = BatchHeader::parse(unwritten_.front().span())->base_offset;
  return part;
}

}  // namespace skidway::log
