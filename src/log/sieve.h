// Decides what stays of each batch in one pass of compaction. It is given the batches twice, in order: first
// those whose keys are new, to `map`, and then all of them, to `sift`.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "log/compaction.h"
#include "log/key_map.h"
#include "log/log.h"
#include "protocol/record_batch.h"

namespace skidway::log {

class Sieve {
 public:
  Sieve(Log& log, const CompactionOptions& options, runtime::Loop& loop);

  Offset first_dirty() const { return first_dirty_; }
  // It comes down if the keys do not all fit.
  Offset end() const { return end_; }
  Marks marks() const;
  const Aborts& aborts() const { return aborts_; }
  // A replica that copies the log learns of producers and epochs only from its batches.
  bool needs_header(const protocol::BatchView& batch) const;

  Result<> map(const protocol::BatchView& batch);
  // Whether the batch has to change. `rebuilt` then gives what becomes of it.
  Result<bool> sift(const protocol::BatchView& batch);
  bool kept_none() const { return kept_.empty(); }
  Bytes rebuilt(const protocol::BatchView& batch);

  // For sifting the same batches again.
  void note_place() { noted_ = with_batches_; }
  void return_to_place() { with_batches_ = noted_; }

 private:
  template <class Visit>
  Result<> for_each_record(const protocol::BatchView& batch, Visit visit);
  bool is_aborted(const protocol::BatchView& batch) const;
  // For a tombstone or a marker, which stays for its time and until every replica has got to `needed`.
  bool has_done_its_work(const protocol::BatchView& batch, Offset offset, Offset needed);

  config::TopicSettings settings_;
  int64_t now_ms_;
  Offset compacted_, settled_, first_dirty_, end_;
  std::map<ProducerId, ProducerSummary> producers_;
  std::vector<Offset> epoch_changes_;
  Aborts aborts_;
  // The first offset of each aborted transaction, by its producer and the offset of its marker.
  std::map<std::pair<ProducerId, Offset>, Offset> aborted_;
  // The producers of whose present transaction some batch stays.
  std::set<ProducerId> with_batches_, noted_;
  KeyMap keys_;
  protocol::Decompressor decompressor_;
  protocol::Compressor compressor_;
  std::vector<protocol::Record> kept_;
  std::optional<int64_t> horizon_ms_;
  int64_t due_ms_ = -1;
  Offset tombstones_end_{0};
};

}  // namespace skidway::log
