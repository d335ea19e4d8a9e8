#include "log/index.h"

#include <algorithm>
#include <array>

#include "base/big_endian.h"

namespace skidway::log {

OffsetEntry OffsetEntry::decode(const uint8_t* from) {
  return {load_big_endian<int32_t>(from), load_big_endian<uint32_t>(from + 4)};
}

void OffsetEntry::encode(uint8_t* to) const {
  store_big_endian(to, offset);
  store_big_endian(to + 4, position);
}

TimeEntry TimeEntry::decode(const uint8_t* from) {
  return {load_big_endian<int64_t>(from), load_big_endian<int32_t>(from + 8)};
}

void TimeEntry::encode(uint8_t* to) const {
  store_big_endian(to, timestamp_ms);
  store_big_endian(to + 8, offset);
}

template <class Entry>
Result<> Index<Entry>::load(runtime::Disk& disk, const std::string& path, const Test& test) {
  *this = {};
  if (!disk.exists(path)) return {};
  const auto file = SKIDWAY_TRY(disk.open(path, runtime::OpenMode::read));
  const uint64_t size = SKIDWAY_TRY(file->size());
  const size_t in_file = size / Entry::encoded_size;
  constexpr size_t window = 2 * most_unsynced_index_entries;
  if (in_file > window) {
    const Test sound = [&](const Entry& entry) { return entry.follows(Entry()) && test(entry); };
    const size_t about = SKIDWAY_TRY(search(*file, in_file, sound)).count;
    const Prefix unharmed = SKIDWAY_TRY(search(*file, about - std::min(about, window), sound));
    stored_ = unharmed.count;
    last_ = unharmed.last;
  }
  const Bytes rest = Bytes::uninitialized(std::min(in_file - stored_, 2 * window) * Entry::encoded_size);
  const size_t got = SKIDWAY_TRY(file->read(stored_bytes(), {rest.mutable_data(), rest.size()}));
  for (size_t at = 0; at + Entry::encoded_size <= got; at += Entry::encoded_size, ++stored_) {
    const Entry entry = Entry::decode(rest.data() + at);
    if (!entry.follows(last_) || !test(entry)) break;
    last_ = entry;
  }
  file_matches_ = stored_bytes() == size;
  return {};
}

template <class Entry>
void Index<Entry>::append(Entry entry) {
  if (!entry.follows(last_)) return;
  unstored_.push_back(entry);
  last_ = entry;
}

template <class Entry>
auto Index<Entry>::prefix_where(runtime::Disk& disk, const std::string& path, const Test& test) const
    -> Result<Prefix> {
  if (stored_ + unstored_.size() == 0 || test(last_)) return Prefix{stored_ + unstored_.size(), last_};
  const size_t in_memory = std::ranges::partition_point(unstored_, std::cref(test)) - unstored_.begin();
  if (in_memory > 0) return Prefix{stored_ + in_memory, unstored_[in_memory - 1]};

  if (stored_ == 0) return Prefix();
  return search(*SKIDWAY_TRY(disk.open(path, runtime::OpenMode::read)), stored_, test);
}

template <class Entry>
auto Index<Entry>::search(runtime::File& file, size_t count, const Test& test) -> Result<Prefix> {
  Prefix prefix;
  for (size_t beyond = count; prefix.count < beyond;) {
    const size_t middle = prefix.count + (beyond - prefix.count) / 2;
    std::array<uint8_t, Entry::encoded_size> bytes{};
    const size_t got = SKIDWAY_TRY(file.read(middle * bytes.size(), bytes));
    const Entry entry = Entry::decode(bytes.data());
    if (got == bytes.size() && test(entry)) {
      prefix = {middle + 1, entry};
    } else {
      beyond = middle;
    }
  }
  return prefix;
}

template <class Entry>
Result<Entry> Index<Entry>::last_where(runtime::Disk& disk, const std::string& path, const Test& test) const {
  return SKIDWAY_TRY(prefix_where(disk, path, test)).last;
}

template <class Entry>
Result<> Index<Entry>::keep_where(runtime::Disk& disk, const std::string& path, const Test& test) {
  const Prefix kept = SKIDWAY_TRY(prefix_where(disk, path, test));
  if (kept.count < stored_) {
    stored_ = kept.count;
    file_matches_ = false;
  }
  unstored_.resize(kept.count - stored_);
  last_ = kept.last;
  return {};
}

template <class Entry>
Result<> Index<Entry>::store(runtime::Disk& disk, const std::string& path) {
  if (complete()) return {};
  const auto file = SKIDWAY_TRY(disk.open(path, runtime::OpenMode::write));
  if (!file_matches_) SKIDWAY_TRY(file->truncate(stored_bytes()));
  ByteBuffer bytes(unstored_.size() * Entry::encoded_size);
  for (const Entry& entry : unstored_) entry.encode(bytes.extend(Entry::encoded_size));
  if (!bytes.empty()) SKIDWAY_TRY(file->write(stored_bytes(), bytes.span()));
  stored_ += std::exchange(unstored_, {}).size();
  file_matches_ = true;
  return {};
}

template class Index<OffsetEntry>;
template class Index<TimeEntry>;

}  // namespace skidway::log
