#include "node/quorum_recovery.h"

#include <absl/strings/numbers.h>

#include <algorithm>

#include "log/batch_reader.h"
#include "log/folder.h"
#include "metadata/loader.h"
#include "metadata/snapshot.h"
#include "raft/files.h"

namespace skidway::node {
namespace {

// More than any lost tail can have used.
constexpr int32_t epoch_leap = 1'000'000;
constexpr int64_t producer_id_leap = 1'000'000'000;

// An earlier recovery may have left no trace in the copies that this one has. So each also leaps to what the
// time of day gives.
struct Floors {
  explicit Floors(int64_t wall_time_ms)
      : minutes(std::clamp<int64_t>((wall_time_ms - start_of_2025_ms) / 60'000, 0, 50'000'000)) {}
  int32_t epoch_after(int32_t epoch) const {
    return std::max(epoch + epoch_leap, static_cast<int32_t>(16 * minutes));
  }

  static constexpr int64_t start_of_2025_ms = 1'735'689'600'000;
  int64_t minutes;
};

std::string folder_before(const raft::Files& files, raft::LogEnd snapshot) {
  return fmt::format("{}/before-recovery-{}", files.folder(), snapshot.offset.value / offsets_per_recovery);
}

// Says where the copy ended that the snapshot was made of.
std::string source_file(const raft::Files& files, raft::LogEnd snapshot) {
  return folder_before(files, snapshot) + "/source";
}

// Replays a copy for as far as it makes sense.
class CopyReader {
 public:
  CopyReader(runtime::Disk& disk, MetadataCopy& copy)
      : disk_(disk), copy_(copy), files_(disk, copy.directory) {}

  void read() {
    if (!disk_.exists(files_.folder())) return;
    copy_.promised_epoch = files_.read_promise().value_or(raft::Promise()).epoch;
    if (const Result<> whole = replay(); !whole) copy_.damage = whole.error().message;
    // It has applied a part of a batch.
    if (loader_.failed()) copy_.end = {};
    if (!loader_.failed()) copy_.image = loader_.committed();
    copy_.voters = membership_.voters;
  }

 private:
  Result<> replay() {
    if (const std::optional<raft::LogEnd> id = SKIDWAY_TRY(files_.newest_snapshot())) {
      raft::SnapshotContents contents = SKIDWAY_TRY(files_.read_snapshot(*id));
      membership_ = contents.membership.value_or(raft::Membership());
      loader_.on_snapshot({id->offset, id->epoch, std::move(contents.records)});
      copy_.end = *id;
    }
    const std::vector<Offset> segments = SKIDWAY_TRY(log::FolderListing::of(disk_, files_.folder())).segments;
    for (size_t i = 0; i < segments.size(); ++i) {
      if (i + 1 == segments.size() || segments[i + 1] > copy_.end.offset)
        SKIDWAY_TRY(replay_segment(segments[i]));
    }
    return {};
  }

  Result<> replay_segment(Offset base_offset) {
    const std::string path = log::offset_file(files_.folder(), base_offset, ".log");
    const auto file = SKIDWAY_TRY(disk_.open(path, runtime::OpenMode::read));
    log::BatchReader reader(
        file, {.to = static_cast<uint32_t>(SKIDWAY_TRY(file->size())), .first_offset = base_offset});
    while (const std::optional<protocol::BatchView> view = SKIDWAY_TRY(reader.next())) {
      if (view->end_offset() <= copy_.end.offset) continue;
      if (view->base_offset() != copy_.end.offset || view->leader_epoch() < copy_.end.epoch)
        return fail(Failure::corrupt, "{} does not go on from offset {}", path, copy_.end.offset);
      for (const raft::DecodedBatch& batch :
           SKIDWAY_TRY(raft::decode_batches(Bytes::copy_of(view->bytes()), raft::Decode::everything))) {
        batch.apply_to(membership_);
        loader_.on_commit(batch.contents);
      }
      copy_.end = {view->leader_epoch(), view->end_offset()};
      copy_.last_record_ms = view->max_timestamp_ms();
    }
    if (!reader.damage().empty()) return log::damage_error(path, reader.position(), reader.damage());
    return {};
  }

  runtime::Disk& disk_;
  MetadataCopy& copy_;
  raft::Files files_;
  raft::Membership membership_;
  metadata::Loader loader_{[this](const Error& error) { copy_.damage = error.message; }};
};

Result<MetadataCopy> read_copy(runtime::Disk& disk, const std::string& directory) {
  const std::string meta_path = directory + "/meta.properties";
  if (!disk.exists(meta_path)) {
    return fail(
        Failure::not_found,
        "{} has no meta.properties: give a node's metadata.log.dir, which is by default the first of its "
        "log.dirs, or a copy of that file and of __cluster_metadata-0",
        directory);
  }
  config::Properties meta = SKIDWAY_TRY(config::read_properties(disk, meta_path));
  MetadataCopy copy{.directory = directory, .cluster_id = meta["cluster.id"]};
  if (copy.cluster_id.empty() || !absl::SimpleAtoi(meta["node.id"], &copy.node_id.value))
    return fail(Failure::corrupt, "{} is damaged: restore it, with cluster.id and node.id", meta_path);
  CopyReader(disk, copy).read();
  copy.worth = copy.end;
  const std::string source = source_file(raft::Files(disk, directory), copy.end);
  if (copy.end.offset.value % offsets_per_recovery != 0 || !disk.exists(source)) return copy;
  config::Properties end = SKIDWAY_TRY(config::read_properties(disk, source));
  if (!absl::SimpleAtoi(end["epoch"], &copy.worth.epoch.value) ||
      !absl::SimpleAtoi(end["offset"], &copy.worth.offset.value))
    return fail(Failure::corrupt, "{} is damaged: delete it", source);
  return copy;
}

Result<metadata::Image> without_trust(const metadata::Image& old, Floors floors) {
  metadata::Image image = old;
  image.next_producer_id =
      std::max(old.next_producer_id + producer_id_leap, ProducerId(floors.minutes * producer_id_leap));
  for (const auto& [id, broker] : old.brokers) image.brokers.edit(id)->fenced = true;
  for (const auto& [name, topic] : old.topics) {
    for (const auto& [index, before] : topic.partitions) {
      if (std::max(before.leader_epoch.value, before.partition_epoch) > INT32_MAX - 2 * epoch_leap)
        return fail(Failure::unsupported, "the epochs of {}-{} leave no room for another recovery", name,
                    index);
      metadata::Partition& partition = *image.topics.edit(name)->partitions.edit(index);
      partition.leader = NodeId();
      partition.leader_epoch = LeaderEpoch(floors.epoch_after(before.leader_epoch.value));
      partition.partition_epoch = floors.epoch_after(before.partition_epoch);
      // A sole replica is the most complete one.
      partition.isr = before.replicas.size() == 1 ? before.replicas : std::vector<NodeId>();
      partition.elr.clear();
      partition.last_known_elr.clear();
    }
  }
  return image;
}

// They may be damaged, which would stop the start, and somebody may yet want to read them.
Result<> move_old_log_aside(runtime::Disk& disk, const raft::Files& files, raft::LogEnd snapshot) {
  const std::string aside = folder_before(files, snapshot);
  for (const auto& [name, is_directory] : SKIDWAY_TRY(disk.list(files.folder()))) {
    const std::string path = files.folder() + "/" + name;
    const bool is_of_log = name.starts_with('0') || path == log::epochs_file(files.folder());
    if (is_of_log && !is_directory && path != files.snapshot_path(snapshot))
      SKIDWAY_TRY(disk.rename(path, fmt::format("{}/{}", aside, name)));
  }
  SKIDWAY_TRY(disk.sync_directory(aside));
  return disk.sync_directory(files.folder());
}

}  // namespace

Result<QuorumRecovery> QuorumRecovery::plan(runtime::Disk& disk, const config::Settings& settings,
                                            const std::vector<std::string>& others) {
  if (!settings.is_controller) {
    return fail(
        Failure::invalid,
        "node {} is not a controller: give the settings of the controller that is to begin the new quorum, "
        "and this node's directory with --from",
        settings.node_id);
  }
  QuorumRecovery recovery(disk, settings, SKIDWAY_TRY(Storage::open(disk, settings)));
  std::vector<MetadataCopy>& copies = recovery.copies_;
  if (recovery.storage_.formatted())
    copies.push_back(SKIDWAY_TRY(read_copy(disk, settings.metadata_log_dir)));
  for (const std::string& directory : others) copies.push_back(SKIDWAY_TRY(read_copy(disk, directory)));
  for (const MetadataCopy& copy : copies) {
    if (copy.cluster_id == copies.front().cluster_id) continue;
    return fail(
        Failure::invalid,
        "{} belongs to cluster {}, but {} to cluster {}: leave the stranger out. If this node has formed a "
        "new cluster since the loss, empty its directories",
        copy.directory, copy.cluster_id, copies.front().directory, copies.front().cluster_id);
  }
  // As in an election: the log that is ahead by this measure holds all that the others know to be committed.
  std::ranges::stable_sort(copies, std::greater(), &MetadataCopy::worth);
  if (copies.empty() || copies.front().image.metadata_version() == 0) {
    const auto damaged =
        std::ranges::find_if(copies, [](const MetadataCopy& copy) { return !copy.damage.empty(); });
    return fail(Failure::not_found,
                "there is no copy of the metadata log to recover from{}: name the directories of surviving "
                "controllers or brokers with --from",
                damaged == copies.end() ? "" : fmt::format(" ({})", damaged->damage));
  }

  return recovery;
}

std::vector<NodeId> QuorumRecovery::unheard_nodes() const {
  const metadata::Image& image = copies_.front().image;
  std::set<NodeId> nodes;
  for (const auto& [id, broker] : image.brokers) nodes.insert(id);
  for (const auto& [id, controller] : image.controllers) nodes.insert(id);
  for (const MetadataCopy& copy : copies_) nodes.erase(copy.node_id);
  nodes.erase(settings_.node_id);
  return {nodes.begin(), nodes.end()};
}

std::vector<NodeId> QuorumRecovery::unheard_brokers() const {
  std::vector<NodeId> brokers = unheard_nodes();
  std::erase_if(brokers, [this](NodeId id) { return copies_.front().image.broker(id) == nullptr; });
  return brokers;
}

Result<> QuorumRecovery::run(runtime::Random& random, int64_t wall_time_ms) {
  const MetadataCopy& best = copies_.front();
  const Floors floors(wall_time_ms);
  raft::LogEnd id{.offset = Offset(floors.minutes * offsets_per_recovery)};
  for (const MetadataCopy& copy : copies_) {
    id.epoch = std::max({id.epoch, copy.end.epoch, copy.promised_epoch});
    id.offset = std::max(id.offset,
                         Offset((copy.end.offset.value / offsets_per_recovery + 1) * offsets_per_recovery));
  }
  if (id.epoch.value > INT32_MAX - 2 * epoch_leap)
    return fail(Failure::unsupported, "the quorum's epoch leaves no room for another recovery");
  id.epoch = LeaderEpoch(floors.epoch_after(id.epoch.value));
  const std::vector<Bytes> records =
      metadata::snapshot_records(SKIDWAY_TRY(without_trust(best.image, floors)));

  // An empty node must not vote, nor begin a log, should this end before the snapshot is there.
  SKIDWAY_TRY(storage_.format(
      {.cluster_id = best.cluster_id, .lost_promises = true, .timestamp_ms = wall_time_ms}, random));
  raft::Membership membership{1, sole_voter(settings_, storage_.identity().directory_id)};
  // The leader corrects this if its settings know better.
  if (const raft::Voter* before = best.voters.find(settings_.node_id))
    membership.voters.voters[0].endpoints = before->endpoints;

  const raft::Files files(*disk_, settings_.metadata_log_dir);
  SKIDWAY_TRY(disk_->make_directories(folder_before(files, id)));
  const std::string source = fmt::format("epoch={}\noffset={}\n", best.worth.epoch, best.worth.offset);
  SKIDWAY_TRY(disk_->replace_file(source_file(files, id), as_bytes(source)));
  SKIDWAY_TRY(files.write_snapshot(id, raft::encode_snapshot({records, membership}, wall_time_ms, id.epoch)));
  SKIDWAY_TRY(move_old_log_aside(*disk_, files, id));
  SKIDWAY_TRY(files.write_promise({id.epoch}, membership));
  return files.set_lost_promises(false);
}

}  // namespace skidway::node
