#include "log/repair.h"

#include <algorithm>
#include <map>
#include <set>

#include "log/log.h"
#include "log/pace.h"
#include "log/rewrite.h"
#include "log/verification.h"

namespace skidway::log {
namespace {

using protocol::BatchView;
using runtime::Task;

// What the pool's jobs share.
struct Repair {
  void begin_reading() {
    reading.emplace(disk, offset_file(folder, base, ".log"), BatchRange{0, UINT32_MAX, base, end},
                    may_have_gaps);
  }

  Result<> read_piece() {
    reading->step(Pace::piece_bytes, [this](const BatchView& batch) {
      if (writer) writer->add(batch.bytes());
    });
    return writer ? writer->flush() : Result<>();
  }

  Result<> renew_indexes() {
    Segment segment = SKIDWAY_TRY(load_archived(disk, folder, base));
    if (segment.indexes_complete()) return {};
    SKIDWAY_TRY(segment.store_indexes());
    return sync_indexes(disk, segment);
  }

  Result<> take(const Bytes& batches) {
    const Offset before = next;
    protocol::BatchSplitter splitter(batches.span());
    while (const std::optional<BatchView> batch = splitter.next()) {
      if (!BatchHeader::parse(batch->bytes()) || !batch->crc_matches() ||
          batch->base_offset() < writer->end_offset())
        return fail(Failure::corrupt, "the other copy is damaged too, at offset {}", next);
      next = batch->end_offset();
      if (next > end) break;
      writer->add(batch->bytes());
    }
    if (next <= before) return fail(Failure::other, "the other copy has nothing at offset {}", next);
    return writer->flush();
  }

  Result<> finish() {
    // The other replica has compacted the last records away, and a gap would look like more damage.
    if (writer->end_offset() < end) {
      protocol::BatchBuilder filler({.base_offset = end - 1, .leader_epoch = last_epoch});
      filler.add(-1, std::nullopt, std::nullopt);
      writer->add(protocol::with_records(BatchView(filler.finish().span()), {}, std::nullopt).span());
    }
    replacement = SKIDWAY_TRY(writer->finish(end, now_ms));
    return {};
  }

  runtime::Disk& disk;
  std::string folder;
  Offset base, end;
  bool may_have_gaps;
  LeaderEpoch last_epoch;
  int64_t now_ms;
  Aborts aborts;
  std::optional<Inspection> reading;
  std::optional<SegmentWriter> writer;
  Offset next;
  Replacement replacement;
};

Task<Result<>> read_through(Chore* chore, std::shared_ptr<Repair> repair) {
  repair->begin_reading();
  Pace pace(chore->loop(), Pace::unlimited);
  while (true) {
    Chore::Work piece = [repair] { return repair->read_piece(); };
    Result<> outcome = co_await chore->run(std::move(piece));
    // Not after a rest: success tells the caller that the chore still has its log.
    if (!outcome || repair->reading->done()) co_return outcome;
    co_await pace.rest_after(0);
  }
}

Task<Result<>> rebuild(Chore* chore, std::shared_ptr<Repair> repair, BatchSource* source) {
  const Offset first_needed = std::max(repair->reading->next_offset(), chore->log()->start_offset());
  // Nothing is copied until it is known that there is a source.
  Result<Bytes> batches = co_await (*source)(first_needed);
  if (!batches) co_return std::unexpected(batches.error());
  repair->writer.emplace(repair->disk, repair->folder, repair->base, default_index_interval_bytes,
                         repair->aborts);
  Chore::Work tidy_first = [repair] { return abandon_rewrites(repair->disk, repair->folder); };
  Result<> outcome = co_await chore->run(std::move(tidy_first));
  if (outcome) outcome = co_await read_through(chore, repair);
  if (outcome && repair->reading->next_offset() < first_needed && first_needed > chore->log()->start_offset())
    outcome = fail(Failure::other, "the damage has spread meanwhile");
  repair->next = first_needed;
  while (outcome) {
    Chore::Work take = [repair, batches = *batches] { return repair->take(batches); };
    outcome = co_await chore->run(std::move(take));
    if (!outcome || repair->next >= repair->end) break;
    batches = co_await (*source)(repair->next);
    if (!batches) outcome = std::unexpected(batches.error());
  }
  Chore::Work finish = [repair] { return repair->finish(); };
  if (outcome) outcome = co_await chore->run(std::move(finish));
  // The other copy may hold records that this one had compacted away.
  if (outcome && chore->log()->marks().compacted > repair->base)
    outcome = co_await chore->mark(chore->log()->marks().within(repair->base));
  if (outcome) co_return co_await chore->install(repair->replacement);
  Chore::Work tidy = [repair] { return abandon_rewrites(repair->disk, repair->folder); };
  std::ignore = co_await chore->run(std::move(tidy));
  co_return outcome;
}

}  // namespace

Bytes without_unknown_aborts(const Bytes& batches, std::span<const std::pair<ProducerId, Offset>> aborted,
                             const Aborts& own) {
  if (aborted.empty()) return batches;
  std::multimap<Offset, ProducerId> upcoming;
  for (const auto& [producer, first_offset] : aborted) upcoming.emplace(first_offset, producer);
  std::set<ProducerId> aborting;
  ByteBuffer out(batches.size());
  protocol::BatchSplitter splitter(batches.span());
  while (const std::optional<BatchView> batch = splitter.next()) {
    for (; !upcoming.empty() && upcoming.begin()->first <= batch->last_offset();
         upcoming.erase(upcoming.begin()))
      aborting.insert(upcoming.begin()->second);
    if (batch->is_control()) aborting.erase(batch->producer_id());
    const bool unknown = batch->is_transactional() && aborting.contains(batch->producer_id()) &&
                         batch->crc_matches() &&
                         std::ranges::count(own.overlapping(batch->base_offset(), batch->end_offset()),
                                            batch->producer_id(), &AbortedTransaction::producer) == 0;
    const Bytes emptied = unknown ? protocol::with_records(*batch, {}, std::nullopt) : Bytes();
    if (unknown) {
      protocol::disown(emptied.mutable_data());
      protocol::update_crc(emptied.mutable_data());
    }
    out.append(unknown ? emptied.span() : batch->bytes());
  }
  out.append(splitter.rest());
  return out.take();
}

Task<Mending> mend(std::unique_ptr<Chore> chore, Offset segment, Offset end, BatchSource source) {
  const Log& log = *chore->log();
  const auto repair =
      std::make_shared<Repair>(chore->loop().disk(), log.folder(), segment, end, log.may_have_gaps(segment),
                               log.epoch_of(end - 1), chore->loop().wall_time_ms(), log.aborts());
  Mending mending;
  mending.outcome = co_await read_through(chore.get(), repair);
  if (!mending.outcome) co_return mending;
  mending.damage = repair->reading->damage();
  if (mending.damage) {
    mending.outcome = co_await rebuild(chore.get(), repair, &source);
  } else {
    Chore::Work renew = [repair] { return repair->renew_indexes(); };
    mending.outcome = co_await chore->run(std::move(renew));
    chore->forget_indexes(segment);
  }
  co_return mending;
}

}  // namespace skidway::log
