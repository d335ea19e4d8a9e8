#include "raft/files.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>

namespace skidway::raft {
namespace {

constexpr const char* promise_name = "/quorum-state";
constexpr const char* lost_promises_name = "/lost-promises";
constexpr const char* replaces_voter_name = "/replaces-voter";
constexpr const char* was_voter_name = "/was-voter";
constexpr const char* has_promised_name = "/has-promised";

std::string snapshot_name(LogEnd id) {
  return fmt::format("{:020}-{:010}.checkpoint", id.offset.value, id.epoch.value);
}

std::optional<LogEnd> parse_snapshot_name(const std::string& name) {
  LogEnd id;
  if (name.size() != snapshot_name(id).size()) return std::nullopt;
  std::from_chars(name.data(), name.data() + 20, id.offset.value);
  std::from_chars(name.data() + 21, name.data() + 31, id.epoch.value);
  return name == snapshot_name(id) ? std::optional(id) : std::nullopt;
}

}  // namespace

Result<Promise> Files::read_promise() const {
  const std::string path = folder_ + promise_name;
  if (!disk_->exists(path)) return Promise();
  const Bytes contents = SKIDWAY_TRY(disk_->read_file(path));
  try {
    const nlohmann::json state = nlohmann::json::parse(contents.text());
    const Uuid directory = Uuid::parse(state.value("votedDirectoryId", "")).value_or(Uuid());
    return Promise{LeaderEpoch(state.at("leaderEpoch").get<int32_t>()),
                   NodeId(state.at("leaderId").get<int32_t>()),
                   {NodeId(state.at("votedId").get<int32_t>()), directory}};
  } catch (const nlohmann::json::exception& error) {
    return fail(
        Failure::corrupt,
        "{} is damaged ({}): restore it or, if other nodes hold the data, empty this node's directories",
        path, error.what());
  }
}

Result<> Files::write_promise(const Promise& promise, const Membership& membership) const {
  nlohmann::json state{{"leaderId", promise.leader.value},
                       {"leaderEpoch", promise.epoch.value},
                       {"votedId", promise.vote.id.value},
                       {"data_version", membership.kraft_version}};
  if (membership.kraft_version == 0) {
    state["clusterId"] = "";
    state["appliedOffset"] = 0;
    nlohmann::json& voters = state["currentVoters"] = nlohmann::json::array();
    for (const Voter& voter : membership.voters.voters) voters.emplace_back()["voterId"] = voter.key.id.value;
  } else {
    state["votedDirectoryId"] = promise.vote.directory.to_string();
  }
  SKIDWAY_TRY(disk_->replace_file(folder_ + promise_name, as_bytes(state.dump())));
  if (disk_->exists(directory_ + has_promised_name)) return {};
  SKIDWAY_TRY(disk_->open(directory_ + has_promised_name, runtime::OpenMode::write));
  return disk_->sync_directory(directory_);
}

Result<bool> Files::folder_was_emptied() const {
  if (!disk_->exists(directory_ + has_promised_name) || disk_->exists(folder_ + promise_name)) return false;
  if (!disk_->exists(folder_)) return true;
  const std::vector<runtime::DirectoryEntry> entries = SKIDWAY_TRY(disk_->list(folder_));
  return std::ranges::none_of(entries, [](const auto& entry) { return entry.name.ends_with(".log"); });
}

Result<> Files::remove_all() const {
  SKIDWAY_TRY(disk_->remove(directory_ + has_promised_name));
  return disk_->remove(folder_);
}

bool Files::has_lost_promises() const { return disk_->exists(folder_ + lost_promises_name); }

Result<> Files::set_lost_promises(bool lost) const {
  const std::string path = folder_ + lost_promises_name;
  if (!lost) {
    SKIDWAY_TRY(disk_->remove(path));
    return disk_->sync_directory(folder_);
  }
  SKIDWAY_TRY(disk_->make_directories(folder_));
  return disk_->replace_file(path,
                             as_bytes("This node does not vote until it has caught up with the leader.\n"));
}

Seat Files::seat() const {
  if (disk_->exists(folder_ + was_voter_name)) return Seat::given_up;
  return disk_->exists(folder_ + replaces_voter_name) ? Seat::claimed : Seat::none;
}

Result<> Files::set_seat(Seat seat) const {
  SKIDWAY_CHECK(seat != Seat::none, "a seat is never taken back");
  const char* name = seat == Seat::claimed ? replaces_voter_name : was_voter_name;
  SKIDWAY_TRY(disk_->open(folder_ + name, runtime::OpenMode::write));
  return disk_->sync_directory(folder_);
}

std::string Files::snapshot_path(LogEnd id) const { return folder_ + "/" + snapshot_name(id); }

Result<std::optional<LogEnd>> Files::newest_snapshot() const {
  std::optional<LogEnd> newest;
  for (const runtime::DirectoryEntry& entry : SKIDWAY_TRY(disk_->list(folder_))) {
    newest = std::max(newest, parse_snapshot_name(entry.name));
  }
  return newest;
}

Result<SnapshotContents> Files::read_snapshot(LogEnd id) const {
  const std::string path = snapshot_path(id);
  Result<SnapshotContents> contents = decode_snapshot(SKIDWAY_TRY(disk_->read_file(path)));
  if (contents) return contents;
  return fail(Failure::corrupt, "{} is damaged ({}): copy it from another node of the cluster", path,
              contents.error().message);
}

Result<> Files::write_snapshot(LogEnd id, const Bytes& file) const {
  SKIDWAY_TRY(disk_->make_directories(folder_));
  return disk_->replace_file(snapshot_path(id), file.span());
}

Result<> Files::remove_snapshots_before(LogEnd id) const {
  for (const runtime::DirectoryEntry& entry : SKIDWAY_TRY(disk_->list(folder_))) {
    const std::optional<LogEnd> other = parse_snapshot_name(entry.name);
    if (other && *other < id) SKIDWAY_TRY(disk_->remove(snapshot_path(*other)));
  }
  return disk_->sync_directory(folder_);
}

}  // namespace skidway::raft
