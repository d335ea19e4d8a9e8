#include "node/storage.h"

#include <algorithm>

#include "raft/files.h"

namespace skidway::node {
namespace {

constexpr const char* meta_properties_name = "/meta.properties";
constexpr const char* bootstrap_name = "/bootstrap.checkpoint";
constexpr const char* founders_name = "/founders";
constexpr const char* reserved_id_name = "/reserved-directory-id";

Result<std::string> read_text_if_there(runtime::Disk& disk, const std::string& path) {
  if (!disk.exists(path)) return std::string();
  return std::string(SKIDWAY_TRY(disk.read_file(path)).text());
}

// The first file in the metadata log's folder that formatting does not write.
Result<std::optional<std::string>> find_quorum_data(runtime::Disk& disk, const std::string& folder) {
  for (const runtime::DirectoryEntry& entry : SKIDWAY_TRY(disk.list(folder))) {
    const bool from_formatting = entry.name.starts_with("00000000000000000000-0000000000.checkpoint") ||
                                 entry.name.starts_with("lost-promises");
    if (!from_formatting) return entry.name;
  }
  return std::nullopt;
}

}  // namespace

Result<Storage> Storage::open(runtime::Disk& disk, const config::Settings& settings) {
  Storage storage(disk, settings.node_id);
  SKIDWAY_TRY(storage.add_directory(settings.metadata_log_dir));
  for (const std::string& path : settings.log_dirs) {
    if (path == settings.metadata_log_dir) continue;
    Result<> added = storage.add_directory(path);
    if (added) continue;
    // These come from the operator's choice of directories, and not from the disk.
    const Failure kind = added.error().kind;
    const bool mistake = kind == Failure::invalid || kind == Failure::in_use || kind == Failure::unsupported;
    if (mistake || !storage.formatted()) return std::unexpected(std::move(added.error()));
    storage.directories_.push_back({.path = path, .failure = std::move(added.error())});
  }
  // Passwords are kept there, and Kafka leaves them for all to read.
  for (const std::string& path :
       {raft::Files(disk, settings.metadata_log_dir).folder(), settings.metadata_log_dir + bootstrap_name}) {
    if (const Result<> closed = disk.exists(path) ? disk.make_private(path) : Result<>(); !closed)
      return fail(closed.error().kind, "{}. It must not be world-readable: run `chmod o= {}`",
                  closed.error().message, path);
  }
  if (storage.formatted()) {
    storage.founders_ = SKIDWAY_TRY(read_text_if_there(disk, settings.metadata_log_dir + founders_name));
  }
  return storage;
}

Result<> Storage::add_directory(const std::string& path) {
  const auto unusable = [&](const Error& error) {
    return fail(error.kind, "cannot use the directory {}: {}. Make it writable, or set log.dirs to another",
                path, error.message);
  };
  if (const Result<> made = disk_->make_directories(path); !made) return unusable(made.error());
  Result<std::shared_ptr<runtime::File>> lock = disk_->lock(path + "/.lock");
  if (!lock && lock.error().kind == Failure::in_use) {
    return fail(Failure::in_use,
                "{} is locked by another process: stop that node, or set log.dirs to another directory",
                path);
  }
  if (!lock) return unusable(lock.error());
  Directory directory{path, std::move(*lock)};
  SKIDWAY_TRY(disk_->exists(path + meta_properties_name) ? read_meta_properties(directory)
                                                         : check_empty(path));
  directories_.push_back(std::move(directory));
  return {};
}

// Files that are not Kafka's do not count, as they do not for Kafka.
Result<> Storage::check_empty(const std::string& path) const {
  const std::string quorum_folder = raft::Files(*disk_, path).folder();
  for (const runtime::DirectoryEntry& entry : SKIDWAY_TRY(disk_->list(path))) {
    std::optional<std::string> data;
    if (path + "/" + entry.name == quorum_folder) {
      data = SKIDWAY_TRY(find_quorum_data(*disk_, quorum_folder));
      if (data) data = entry.name + "/" + *data;
    } else if (entry.is_directory ? entry.name != "lost+found" : entry.name.ends_with("-offset-checkpoint")) {
      data = entry.name;
    }
    if (data) {
      return fail(
          Failure::corrupt,
          "{} holds {} but no meta.properties, so it is neither empty nor known to be this node's: restore "
          "that file, or set log.dirs to an empty directory",
          path, *data);
    }
  }
  return {};
}

Result<> Storage::read_meta_properties(Directory& directory) {
  const std::string path = directory.path + meta_properties_name;
  config::Properties meta = SKIDWAY_TRY(config::read_properties(*disk_, path));
  if (meta["version"] == "0") {
    return fail(Failure::unsupported,
                "{} is from a cluster on ZooKeeper: migrate it to KRaft with Kafka 3.9 first", path);
  }
  directory.lacks_only_id = !meta.contains("directory.id");
  directory.id = Uuid::parse(meta["directory.id"]).value_or(Uuid());
  if (meta["version"] != "1" || meta["cluster.id"].empty() || meta["node.id"].empty() ||
      (directory.id.is_zero() && !directory.lacks_only_id)) {
    return fail(Failure::corrupt,
                "{} is damaged: restore it, with version=1, cluster.id, node.id and directory.id", path);
  }
  if (meta["node.id"] != node_id_.to_string()) {
    return fail(
        Failure::invalid,
        "{0} belongs to node {1}, but node.id={2}: set node.id={1}, or set log.dirs to this node's directory",
        directory.path, meta["node.id"], node_id_);
  }
  for (const Directory& other : directories_) {
    if (!other.id.is_zero() && other.id == directory.id) {
      return fail(Failure::invalid,
                  "{} and {} have the same directory.id, so one is a copy: remove it from log.dirs",
                  other.path, directory.path);
    }
    if ((!other.id.is_zero() || other.lacks_only_id) && meta["cluster.id"] != cluster_id_) {
      return fail(Failure::invalid,
                  "{} belongs to cluster {}, but {} to cluster {}: remove the stranger from log.dirs",
                  directory.path, meta["cluster.id"], other.path, cluster_id_);
    }
  }
  cluster_id_ = meta["cluster.id"];
  return {};
}

const Storage::Directory& Storage::directory(const std::string& path) const {
  const auto found = std::ranges::find(directories_, path, &Directory::path);
  SKIDWAY_CHECK(found != directories_.end(), "only a configured directory is asked about");
  return *found;
}

Result<std::vector<Bytes>> Storage::bootstrap_records() const {
  const std::string& directory = directories_.front().path;
  for (const std::string& path :
       {raft::Files(*disk_, directory).snapshot_path({}), directory + bootstrap_name}) {
    if (!disk_->exists(path)) continue;
    Result<raft::SnapshotContents> contents = raft::decode_snapshot(SKIDWAY_TRY(disk_->read_file(path)));
    if (!contents) {
      return fail(Failure::corrupt, "{} is damaged ({}): copy it from another controller", path,
                  contents.error().message);
    }
    if (!contents->records.empty()) return std::move(contents->records);
  }
  return std::vector<Bytes>();
}

Result<Uuid> Storage::reserve_directory_id(runtime::Random& random) {
  const std::string path = directories_.front().path + reserved_id_name;
  if (const std::optional<Uuid> reserved = Uuid::parse(SKIDWAY_TRY(read_text_if_there(*disk_, path))))
    return *reserved;
  const Uuid id = random.uuid();
  SKIDWAY_TRY(disk_->replace_file(path, as_bytes(id.to_string())));
  return id;
}

Result<std::vector<std::string>> Storage::format(const Genesis& genesis, runtime::Random& random) {
  for (const Directory& directory : directories_) {
    if (genesis.cluster_id == cluster_id_ || (directory.id.is_zero() && !directory.lacks_only_id)) continue;
    return fail(Failure::invalid,
                "{} belongs to cluster {}, not to {}: use that cluster, or an empty directory",
                directory.path, cluster_id_, genesis.cluster_id);
  }
  std::vector<std::string> paths;
  for (Directory& directory : directories_) {
    if (!directory.id.is_zero() || directory.failure) continue;
    Uuid id = random.uuid();
    if (&directory == &directories_.front() && !directory.lacks_only_id) {
      SKIDWAY_TRY(write_genesis(genesis));
      if (!genesis.directory_id.is_zero()) id = genesis.directory_id;
    }
    const std::string meta = fmt::format("version=1\ncluster.id={}\nnode.id={}\ndirectory.id={}\n",
                                         genesis.cluster_id, node_id_, id);
    SKIDWAY_TRY(disk_->replace_file(directory.path + meta_properties_name, as_bytes(meta)));
    directory.id = id;
    cluster_id_ = genesis.cluster_id;
    if (!std::exchange(directory.lacks_only_id, false)) paths.push_back(directory.path);
  }
  // It must be gone before the first vote: whoever has it has promised nothing.
  const std::string& first = directories_.front().path;
  if (disk_->exists(first + reserved_id_name)) {
    SKIDWAY_TRY(disk_->remove(first + reserved_id_name));
    SKIDWAY_TRY(disk_->sync_directory(first));
  }
  return paths;
}

Result<> Storage::write_genesis(const Genesis& genesis) {
  const std::string& path = directories_.front().path;
  const raft::Files files(*disk_, path);
  // What an interrupted attempt left. Writing bootstrap.checkpoint syncs their removal.
  SKIDWAY_TRY(files.remove_all());
  SKIDWAY_TRY(disk_->remove(path + founders_name));
  const Bytes bootstrap = raft::encode_snapshot({genesis.bootstrap_records}, genesis.timestamp_ms);
  SKIDWAY_TRY(disk_->replace_file(path + bootstrap_name, bootstrap.span()));
  if (genesis.voters) {
    const raft::SnapshotContents zero{{}, raft::Membership{1, *genesis.voters}};
    SKIDWAY_TRY(files.write_snapshot({}, raft::encode_snapshot(zero, genesis.timestamp_ms)));
  }
  if (genesis.lost_promises) SKIDWAY_TRY(files.set_lost_promises(true));
  if (!genesis.founders.empty())
    SKIDWAY_TRY(disk_->replace_file(path + founders_name, as_bytes(genesis.founders)));
  founders_ = genesis.founders;
  return {};
}

}  // namespace skidway::node
