#include "log/folder_recovery.h"

#include <algorithm>

#include "log/file_jobs.h"
#include "log/folder.h"
#include "log/rewrite.h"

namespace skidway::log {
namespace {

class FolderRecovery {
 public:
  FolderRecovery(runtime::Disk& disk, const Logger& logger, RecoveredLog log, Evidence evidence)
      : disk_(disk), logger_(logger), log_(std::move(log)), evidence_(evidence) {}

  Result<RecoveredLog> run() {
    listing_ = SKIDWAY_TRY(FolderListing::of(disk_, log_.folder));
    if (!listing_.swaps.empty() || !listing_.cleaned.empty()) {
      SKIDWAY_TRY(settle_rewrites(disk_, log_.folder, listing_));
      listing_ = SKIDWAY_TRY(FolderListing::of(disk_, log_.folder));
    }
    stored_marks_ = SKIDWAY_TRY(Marks::read(disk_, log_.folder));
    // The checkpoint may be older than a truncation or than the topic itself. A snapshot goes with both.
    synced_ = evidence_.recovery_point;
    if (!evidence_.stopped_cleanly) {
      synced_ = std::min(synced_, listing_.snapshots.empty() ? Offset(0) : listing_.snapshots.back());
      SKIDWAY_TRY(finish_removal());
    }
    SKIDWAY_TRY(load_segments());
    SKIDWAY_TRY(repair_files());
    SKIDWAY_TRY(rebuild_state());
    SKIDWAY_TRY(settle_marks());
    log_.high_watermark = std::clamp(evidence_.high_watermark, log_.marks.start, end());
    log_.recovery_point = end();
    return std::move(log_);
  }

 private:
  Offset end() const { return log_.segments.back().end_offset(); }

  // A crash can leave any of the segments below the start, and a gap would pass for a torn end.
  Result<> finish_removal() {
    std::vector<Offset>& bases = listing_.segments;
    const auto beyond = std::ranges::upper_bound(bases, stored_marks_.start);
    if (beyond - bases.begin() < 2) return {};
    SKIDWAY_TRY(remove_replaced(disk_, log_.folder, {bases.begin(), beyond - 1}));
    bases.erase(bases.begin(), beyond - 1);
    return {};
  }

  // Stops at the first damage or gap.
  Result<> load_segments() {
    const std::vector<Offset>& bases = listing_.segments;
    const bool clean = evidence_.stopped_cleanly;
    size_t next = 0;
    while (next + 1 < bases.size() && (clean || bases[next + 1] < synced_))
      log_.archived.push_back(bases[next++]);
    std::optional<Segment::Damage> torn;
    for (; next < bases.size() && !torn; ++next) {
      const Offset base = bases[next];
      if (!log_.segments.empty() &&
          (base < end() || (base > end() && base > std::max(synced_, stored_marks_.compacted))))
        break;
      Segment& segment = log_.segments.emplace_back(disk_, log_.folder, base);
      SKIDWAY_TRY(segment.load(clean ? Offset(INT64_MAX) : synced_, clean));
      torn = segment.damage();
      segment.close_file();
    }
    if (log_.segments.empty()) log_.segments.emplace_back(disk_, log_.folder, Offset(0));

    const Segment& last = log_.segments.back();
    const bool incomplete = torn || next < bases.size();
    if (end() < synced_ || (incomplete && clean)) {
      return with_remedy(damage_error(last.path(), last.size(),
                                      fmt::format("{}, although the log was synced up to offset {}",
                                                  torn ? torn->reason : "the records end there", synced_)));
    }
    if (incomplete) {
      logger_.warning("Cutting the unfinished end of {} at position {}, offset {}: {}", last.path(),
                      last.size(), end(), torn ? torn->reason : "the next segment does not follow on");
    }
    return {};
  }

  Result<> repair_files() {
    const bool crashed = !evidence_.stopped_cleanly;
    for (const std::string& path : listing_.leftovers) SKIDWAY_TRY(disk_.remove(path));
    const Segment& last = log_.segments.back();
    const Cut cut{.segment = last.base_offset(),
                  .position = last.size(),
                  .end_offset = end(),
                  .offset_index_bytes = last.offset_index_bytes(),
                  .time_index_bytes = last.time_index_bytes()};
    if (crashed) SKIDWAY_TRY(cut.run(disk_, log_.folder));
    for (Segment& segment : log_.segments) {
      if (!segment.file_exists) continue;
      const bool full = &segment != &last;
      const bool rebuilt = !segment.indexes_complete();
      if (rebuilt) SKIDWAY_TRY(segment.store_indexes());
      // Also where it has nothing new: the crash may have come between a truncation and its sync.
      if (crashed) SKIDWAY_TRY(sync_file(disk_, segment.path()));
      // The last segment's short indexes wait for a checkpoint.
      const bool unsynced = crashed || rebuilt;
      const bool sync = unsynced && (full || segment.index_entries() >= most_unsynced_index_entries);
      if (sync) SKIDWAY_TRY(sync_indexes(disk_, segment));
      segment.name_synced = true;
      segment.indexes_synced = sync || !unsynced;
      if (segment.indexes_synced) segment.index_entries_synced = segment.index_entries();
    }
    // The folder of an empty log is synced with its first records.
    if (!crashed || end() == Offset(0)) return {};
    if (synced_ == Offset(0)) SKIDWAY_TRY(sync_file(disk_, topic_id_file(log_.folder)));
    return last.base_offset() < synced_ ? Result<>() : disk_.sync_directory(log_.folder);
  }

  Result<> rebuild_state() {
    const std::string epochs_path = epochs_file(log_.folder);
    std::optional<EpochCache> stored;
    if (disk_.exists(epochs_path))
      stored = EpochCache::parse(SKIDWAY_TRY(disk_.read_file(epochs_path)).text());
    // The marks were written after the epochs, whose batches may have gone since.
    const Marks marks = stored_marks_.within(end());
    const Offset stored_until = std::max({synced_, marks.start, marks.compacted});
    const Offset epochs_from = !stored ? Offset(0) : evidence_.stopped_cleanly ? end() + 1 : stored_until;
    log_.epochs = stored.value_or(EpochCache());
    log_.epochs.truncate_from(epochs_from);

    Snapshot snapshot = SKIDWAY_TRY(Snapshot::latest(disk_, log_.folder, end()));
    SKIDWAY_TRY(recover_aborts(snapshot.offset));
    SKIDWAY_TRY(for_each_batch(disk_, log_.folder, log_.archived, log_.segments,
                               std::min(epochs_from, snapshot.offset), [&](const BatchHeader& batch) {
                                 if (batch.base_offset >= epochs_from)
                                   log_.epochs.assign(batch.epoch, batch.base_offset);
                                 if (batch.base_offset >= snapshot.offset) replay(snapshot.producers, batch);
                               }));
    log_.producers = std::move(snapshot.producers);
    SKIDWAY_TRY(store_aborts());
    if (std::exchange(log_.epochs.changed, false)) {
      SKIDWAY_TRY(disk_.replace_file(epochs_path, as_bytes(log_.epochs.to_string())));
    }
    if (snapshot.offset != end())
      SKIDWAY_TRY(write_snapshot(disk_, log_.folder, end(), log_.producers.encode().span()));
    return sort_out_snapshots();
  }

  void replay(ProducerState& producers, const BatchHeader& batch) {
    if (const auto aborted = producers.apply(batch)) log_.aborts.add(*aborted);
  }

  // Of all segments, and then the end.
  std::vector<Offset> bounds() const {
    std::vector<Offset> all = log_.archived;
    for (const Segment& segment : log_.segments) all.push_back(segment.base_offset());
    all.push_back(end());
    return all;
  }

  // Those below `until`: from the indexes as far as they can be trusted, and from there on from the batches.
  Result<> recover_aborts(Offset until) {
    Offset trusted = evidence_.stopped_cleanly ? end() : synced_;
    bool sound = true;
    const std::vector<Offset> all = bounds();
    for (size_t i = 0; i + 1 < all.size(); ++i) {
      if (!std::ranges::binary_search(listing_.txn_indexes, all[i])) continue;
      const Bytes& contents = txn_indexes_[all[i]] =
          SKIDWAY_TRY(disk_.read_file(offset_file(log_.folder, all[i], txn_index_extension)));
      const bool may_be_torn = !evidence_.stopped_cleanly && i >= log_.archived.size();
      sound = (log_.aborts.add_file(contents.span(), all[i], all[i + 1]) || may_be_torn) && sound;
    }
    const bool rebuilds = !sound || !stored_marks_.within(end()).agrees_with(log_.aborts);
    if (rebuilds) {
      logger_.info("Rebuilding the indexes of aborted transactions in {}", log_.folder);
      trusted = Offset(0);
    }
    log_.aborts.erase(trusted);
    if (trusted >= until && !rebuilds) return {};
    if (rebuilds) until = end();
    Snapshot earlier = SKIDWAY_TRY(Snapshot::latest(disk_, log_.folder, trusted));
    const auto visit = [&](const BatchHeader& batch) {
      if (batch.base_offset < until) replay(earlier.producers, batch);
    };
    // A marker that was missed would give its records the fate of the producer's next transaction.
    const OnDamage on_damage = rebuilds ? OnDamage::fail : OnDamage::pass_over;
    const Result<> replayed =
        for_each_batch(disk_, log_.folder, log_.archived, log_.segments, earlier.offset, visit, on_damage);
    return replayed || replayed.error().kind != Failure::corrupt
               ? replayed
               : with_remedy(std::unexpected(replayed.error()));
  }

  Result<> store_aborts() {
    const std::vector<Offset> all = bounds();
    for (size_t i = 0; i + 1 < all.size(); ++i) {
      const Bytes wanted = Aborts::encode(log_.aborts.between(all[i], all[i + 1]));
      const bool may_be_unsynced = !evidence_.stopped_cleanly && i >= log_.archived.size() && !wanted.empty();
      if (may_be_unsynced || wanted.text() != txn_indexes_[all[i]].text())
        SKIDWAY_TRY(disk_.replace_file(offset_file(log_.folder, all[i], txn_index_extension), wanted.span()));
    }
    return {};
  }

  // The first of the last segment stays, and the latest passes.
  Result<> sort_out_snapshots() {
    if (end() == Offset(0)) return {};
    const auto first = std::ranges::lower_bound(listing_.snapshots, log_.segments.back().base_offset());
    const auto last = std::ranges::lower_bound(listing_.snapshots, end());
    if (log_.segments.size() > 1) {
      SKIDWAY_TRY(sync_file(disk_, offset_file(log_.folder, end(), ".snapshot")));
      return disk_.sync_directory(log_.folder);
    }
    if (first >= last) return {};
    for (const Offset snapshot : std::span(first + 1, last))
      SKIDWAY_TRY(disk_.remove(offset_file(log_.folder, snapshot, ".snapshot")));
    log_.passing_snapshots = {end()};
    return {};
  }

  // After a clean stop the checkpoints are right, whichever program wrote them.
  Result<> settle_marks() {
    const Marks own = stored_marks_.within(end());
    const auto newest = [&](Offset in_folder, Offset checkpointed) {
      if (checkpointed > end()) return in_folder;
      return evidence_.stopped_cleanly ? checkpointed : std::max(in_folder, checkpointed);
    };
    const Offset first = log_.archived.empty() ? log_.segments.front().base_offset() : log_.archived.front();
    log_.marks = own;
    log_.marks.start = std::max(first, newest(own.start, evidence_.start_offset));
    log_.marks.compacted = newest(own.compacted, evidence_.compacted_offset);
    log_.marks.vouch_for(log_.aborts);
    stored_marks_.start = std::max(first, stored_marks_.start);
    return log_.marks == stored_marks_ ? Result<>() : log_.marks.write(disk_, log_.folder);
  }

  runtime::Disk& disk_;
  const Logger& logger_;
  RecoveredLog log_;
  Evidence evidence_;
  FolderListing listing_;
  Marks stored_marks_;
  // As they were found.
  std::map<Offset, Bytes> txn_indexes_;
  Offset synced_;
};

}  // namespace

Result<RecoveredLog> recover_folder(runtime::Disk& disk, const Logger& logger, RecoveredLog log,
                                    Evidence evidence) {
  return FolderRecovery(disk, logger, std::move(log), evidence).run();
}

std::unexpected<Error> with_remedy(std::unexpected<Error> damage) {
  damage.error().message +=
      ". Restore the file from a copy. If other nodes hold the partition, you can instead move its folder "
      "away "
      "while this node is stopped, and it will be fetched again";
  return damage;
}

}  // namespace skidway::log
