#include "log/aborts.h"

#include <algorithm>

#include "base/big_endian.h"
#include "protocol/record_batch.h"

namespace skidway::log {
namespace {

constexpr int16_t entry_version = 0;

}  // namespace

Bytes Aborts::encode(Span entries) {
  ByteBuffer out(entries.size() * AbortedTransaction::encoded_size);
  for (const AbortedTransaction& entry : entries) {
    uint8_t* at = out.extend(AbortedTransaction::encoded_size);
    store_big_endian(at, entry_version);
    store_big_endian(at + 2, entry.producer.value);
    store_big_endian(at + 10, entry.first_offset.value);
    store_big_endian(at + 18, entry.marker_offset.value);
    store_big_endian(at + 26, entry.last_stable_offset.value);
  }
  return out.take();
}

bool Aborts::add_file(ByteSpan contents, Offset from, Offset to) {
  for (; contents.size() >= AbortedTransaction::encoded_size;
       contents = contents.subspan(AbortedTransaction::encoded_size)) {
    const uint8_t* at = contents.data();
    const AbortedTransaction entry{
        ProducerId(load_big_endian<int64_t>(at + 2)), Offset(load_big_endian<int64_t>(at + 10)),
        Offset(load_big_endian<int64_t>(at + 18)), Offset(load_big_endian<int64_t>(at + 26))};
    if (load_big_endian<int16_t>(at) != entry_version || entry.marker_offset < from ||
        entry.marker_offset >= to || entry.first_offset >= entry.marker_offset)
      return false;
    from = entry.marker_offset + 1;
    add(entry);
  }
  return contents.empty();
}

Aborts::Span Aborts::between(Offset from, Offset to) const {
  if (entries_.empty() || entries_.back().marker_offset < from) return Span(entries_).last(0);
  const auto first = std::ranges::lower_bound(entries_, from, {}, &AbortedTransaction::marker_offset);
  return {first, std::ranges::lower_bound(first, entries_.end(), to, {}, &AbortedTransaction::marker_offset)};
}

std::vector<AbortedTransaction> Aborts::overlapping(Offset from, Offset to) const {
  std::vector<AbortedTransaction> found;
  for (const AbortedTransaction& entry : between(from)) {
    if (entry.first_offset < to) found.push_back(entry);
    if (entry.last_stable_offset >= to) break;
  }
  std::ranges::sort(found, {}, &AbortedTransaction::first_offset);
  return found;
}

uint32_t Aborts::checksum(Offset from, Offset to) const {
  const Span entries = between(from, to);
  if (entries.empty()) return 0;
  const auto first = static_cast<size_t>(entries.data() - entries_.data());
  return sums_[first + entries.size()] - sums_[first];
}

void Aborts::sum_from(size_t first) {
  sums_.resize(entries_.size() + 1);
  for (size_t i = first; i < entries_.size(); ++i)
    sums_[i + 1] = sums_[i] + protocol::crc32c(encode({&entries_[i], 1}).span());
}

void Aborts::add(const AbortedTransaction& entry) {
  if (!entries_.empty() && entries_.back().marker_offset >= entry.marker_offset) return;
  entries_.push_back(entry);
  sum_from(entries_.size() - 1);
}

void Aborts::replace(Offset from, Offset to, Span entries) {
  const Span old = between(from, to);
  if (std::ranges::equal(old, entries)) return;
  const ptrdiff_t place = old.data() - entries_.data();
  const auto first = entries_.begin() + place;
  entries_.insert(entries_.erase(first, first + std::ssize(old)), entries.begin(), entries.end());
  // Retention takes from the front, where the sums that remain still fit each other.
  if (place == 0 && entries.empty()) {
    sums_.erase(sums_.begin(), sums_.begin() + std::ssize(old));
  } else {
    sum_from(place);
  }
}

Result<> TxnIndexWrite::run(runtime::Disk& disk) const {
  const auto file = SKIDWAY_TRY(disk.open(path, runtime::OpenMode::write));
  const uint64_t position = kept * AbortedTransaction::encoded_size;
  if (SKIDWAY_TRY(file->size()) > position) SKIDWAY_TRY(file->truncate(position));
  SKIDWAY_TRY(file->write(position, entries.span()));
  return file->sync();
}

}  // namespace skidway::log
