#include "raft/metadata_log.h"

#include <array>
#include <ranges>

#include "base/big_endian.h"

namespace skidway::raft {
namespace {

constexpr size_t slice_bytes = size_t{256} * 1024;

// The offset and its complement, so that a torn write is noticed.
using CommitMark = std::array<uint8_t, 16>;

bool lists(const Membership& membership, ReplicaKey key) {
  return membership.kraft_version > 0 && membership.voters.contains(key);
}

}  // namespace

Result<std::unique_ptr<MetadataLog>> MetadataLog::open(runtime::Loop& loop, const config::Settings& settings,
                                                       VoterSet static_voters) {
  const Files files(loop.disk(), settings.metadata_log_dir);
  log::RecoveredLog recovered =
      SKIDWAY_TRY(log::recover_log(loop.disk(), loop.logger("quorum"), settings.metadata_log_dir,
                                   {std::string(metadata_topic), 0}, metadata_topic_id));
  log::LogOptions options;
  options.segment_bytes = settings.metadata_log_segment_bytes;
  auto opened = std::make_unique<MetadataLog>(loop, files, std::move(recovered), options);
  SKIDWAY_TRY(opened->load(std::move(static_voters)));
  return opened;
}

MetadataLog::MetadataLog(runtime::Loop& loop, Files files, log::RecoveredLog recovered,
                         log::LogOptions options)
    : loop_(loop), files_(std::move(files)), log_(loop, std::move(recovered), options) {}

Result<> MetadataLog::load(VoterSet static_voters) {
  memberships_[Offset(0)] = {0, std::move(static_voters)};
  if (const std::optional<LogEnd> id = SKIDWAY_TRY(files_.newest_snapshot())) {
    SnapshotContents contents = SKIDWAY_TRY(files_.read_snapshot(*id));
    if (id->offset > Offset(0)) {
      adopt_snapshot(*id, std::move(contents));
    } else if (contents.membership) {
      memberships_[Offset(0)] = std::move(*contents.membership);
    }
  }
  if (log_.start_offset() > committed_) {
    return fail(Failure::corrupt,
                "the log in {} starts at offset {}, and no snapshot holds what came before: copy the newest "
                "*.checkpoint from another node of the cluster",
                files_.folder(), log_.start_offset());
  }
  SKIDWAY_TRY(note_memberships(committed_));
  return load_commit_mark();
}

Result<> MetadataLog::load_commit_mark() {
  commit_mark_ =
      SKIDWAY_TRY(loop_.disk().open(files_.folder() + "/committed-offset", runtime::OpenMode::write));
  CommitMark mark{};
  SKIDWAY_TRY(commit_mark_->read(0, mark));
  const auto offset = load_big_endian<int64_t>(mark.data());
  if (offset != ~load_big_endian<int64_t>(mark.data() + 8)) return {};
  marked_ = std::min(Offset(offset), log_.end_offset());
  committed_ = std::max(committed_, marked_);
  return {};
}

LogEnd MetadataLog::end_at(Offset offset) const {
  if (offset > log_.start_offset()) return {log_.epoch_of(offset - 1), offset};
  return {snapshot_id_.value_or(LogEnd()).epoch, offset};
}

LogEnd MetadataLog::end_of_epoch(LeaderEpoch epoch) const {
  if (epoch >= end().epoch) return end();
  const Offset offset = log_.end_of_epoch(epoch).end_offset;
  if (offset > log_.start_offset()) return {log_.epoch_of(offset - 1), offset};
  return snapshot_id_.value_or(LogEnd());
}

bool MetadataLog::was_committed_as_voter(ReplicaKey key) const {
  return std::any_of(memberships_.begin(), memberships_.upper_bound(committed_),
                     [key](const auto& entry) { return lists(entry.second, key); });
}

bool MetadataLog::is_removing(ReplicaKey key) const {
  return committed_ < membership_offset() && !lists(membership(), key) &&
         lists(membership_at(membership_offset() - 1), key);
}

const Voter* MetadataLog::last_listed(NodeId id) const {
  for (const auto& [offset, membership] : memberships_ | std::views::reverse) {
    const Voter* voter = membership.voters.find(id);
    if (voter != nullptr && membership.kraft_version > 0) return voter;
  }
  return nullptr;
}

Result<> MetadataLog::mark_commit() {
  const Offset durable = std::min(committed_, log_.durable_offset());
  if (durable <= marked_) return {};
  marked_ = durable;
  CommitMark mark;
  store_big_endian(mark.data(), durable.value);
  store_big_endian(mark.data() + 8, ~durable.value);
  return commit_mark_->write(0, ByteSpan(mark));
}

Result<Offset> MetadataLog::append_as_leader(const Bytes& batch, LeaderEpoch epoch) {
  const Result<log::Appended, protocol::ErrorCode> appended = log_.append_as_leader(batch, epoch);
  if (!appended) {
    return fail(Failure::other, "cannot append to {}: {}", files_.folder(),
                protocol::error_name(appended.error()));
  }
  SKIDWAY_TRY(note_memberships(appended->first_offset));
  return appended->first_offset;
}

Result<> MetadataLog::append_as_follower(const Bytes& batches, LeaderEpoch epoch) {
  const Offset from = log_.end_offset();
  SKIDWAY_TRY(log_.append_as_follower(batches, epoch));
  return note_memberships(from);
}

Result<> MetadataLog::note_memberships(Offset from) {
  while (from < log_.end_offset()) {
    for (const DecodedBatch& batch : SKIDWAY_TRY(read(from, log_.end_offset(), Decode::control_records))) {
      from = batch.contents.end_offset;
      if (!batch.kraft_version && !batch.voters) continue;
      Membership changed = membership();
      batch.apply_to(changed);
      memberships_[from] = std::move(changed);
    }
  }
  return {};
}

Result<> MetadataLog::truncate_to_match(LogEnd leaders) {
  const LogEnd own = end_of_epoch(leaders.epoch);
  const Offset offset = std::min(own.offset, leaders.offset);
  if (offset < committed_ || own.epoch > leaders.epoch) {
    return fail(
        Failure::corrupt,
        "the metadata log in {} contradicts the quorum's: it was committed up to offset {}, but the "
        "leader's differs from offset {}. Nothing was deleted. If the controllers lost their data, restore "
        "it; to join them as they are, move this node's directories away",
        files_.folder(), committed_, offset);
  }
  log_.truncate_to(offset);
  memberships_.erase(memberships_.upper_bound(log_.end_offset()), memberships_.end());
  return {};
}

Result<std::vector<DecodedBatch>> MetadataLog::read(Offset from, Offset limit, Decode what) {
  const log::Records records = SKIDWAY_TRY(log_.read(from, slice_bytes, limit, true));
  Result<std::vector<DecodedBatch>> batches = decode_batches(SKIDWAY_TRY(records.batches.gather()), what);
  if (batches && !batches->empty()) return batches;
  return fail(
      Failure::corrupt,
      "the metadata log in {} is damaged after offset {} ({}): if other nodes hold the data, empty this "
      "node's directories",
      files_.folder(), from, batches ? "no batch ends there" : batches.error().message);
}

void MetadataLog::note_own_snapshot(LogEnd id) {
  snapshot_id_ = std::max<std::optional<LogEnd>>(snapshot_id_, id);
  log_.roll_at_next_append();
  log_.remove_segments_below(id.offset);
}

void MetadataLog::adopt_snapshot(LogEnd id, SnapshotContents contents) {
  snapshot_id_ = id;
  if (end() < id || log_.end_offset() < id.offset) log_.truncate_fully_and_start_at(id.offset);
  committed_ = std::max(committed_, id.offset);
  untaken_snapshot_ = {id.offset, id.epoch, std::move(contents.records)};
  memberships_.erase(memberships_.upper_bound(Offset(0)), memberships_.end());
  if (contents.membership) memberships_[id.offset] = std::move(*contents.membership);
}

}  // namespace skidway::raft
