// The aborted transactions of one log, which readers of committed records are told to pass over. All are in
// memory, at 36 bytes each. A segment's .txnindex holds those whose markers are in it, in Kafka's format.
//
// An entry lives exactly as long as its marker: a reader that waited in vain for the marker would go on to
// drop the producer's later records.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/ids.h"
#include "base/result.h"
#include "runtime/disk.h"

namespace skidway::log {

struct AbortedTransaction {
  static constexpr size_t encoded_size = 34;

  bool operator==(const AbortedTransaction&) const = default;

  ProducerId producer;
  Offset first_offset;
  Offset marker_offset;
  // Every transaction that began below it had ended by the marker.
  Offset last_stable_offset;
};

class Aborts {
 public:
  using Span = std::span<const AbortedTransaction>;

  static Bytes encode(Span entries);

  // Ranges go by the offsets of the markers, and exclude their ends.
  Span between(Offset from, Offset to = Offset(INT64_MAX)) const;
  // Those that may have records in the range, by their first offsets.
  std::vector<AbortedTransaction> overlapping(Offset from, Offset to) const;
  uint32_t checksum(Offset from, Offset to) const;

  // It does nothing unless the marker is after all others.
  void add(const AbortedTransaction& entry);
  // Adds the leading sound entries of a .txnindex, for a segment with these offsets. False if there is more.
  bool add_file(ByteSpan contents, Offset from, Offset to);
  void replace(Offset from, Offset to, Span entries);
  void erase(Offset from, Offset to = Offset(INT64_MAX)) { replace(from, to, {}); }

 private:
  void sum_from(size_t first);

  std::vector<AbortedTransaction> entries_;
  // Of the CRC32Cs of the entries before each place, so that a checksum takes no pass over them.
  std::vector<uint32_t> sums_;
};

// Entries for a .txnindex, to follow the first `kept` that it has.
struct TxnIndexWrite {
  // It blocks, and syncs the file but not its name.
  Result<> run(runtime::Disk& disk) const;

  std::string path;
  size_t kept = 0;
  Bytes entries;
};

}  // namespace skidway::log
