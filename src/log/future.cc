#include "log/future.h"

#include "log/folder.h"

namespace skidway::log {
namespace {

constexpr std::string_view future_suffix = "-future";
constexpr std::string_view note_suffix = "-astray";
constexpr size_t longest_file_name = 255;

std::string future_name(const TopicPartition& partition, Uuid unique) {
  return fmt::format("{}.{:016x}{:016x}{}", partition, unique.high, unique.low, future_suffix);
}

}  // namespace

bool can_have_future(const TopicPartition& partition) {
  return future_name(partition, Uuid()).size() <= longest_file_name;
}

Result<FutureFolder> make_future(runtime::Disk& disk, const std::string& directory,
                                 const TopicPartition& partition, Uuid topic_id, Uuid unique) {
  FutureFolder future{partition, topic_id, directory + "/" + future_name(partition, unique)};
  SKIDWAY_TRY(make_folder(disk, future.path, topic_id));
  return future;
}

Result<std::vector<FutureFolder>> list_futures(runtime::Disk& disk, const std::string& directory) {
  std::vector<FutureFolder> futures;
  const std::vector<runtime::DirectoryEntry> entries = SKIDWAY_TRY(disk.list(directory));
  for (const auto& [name, is_directory] : entries) {
    if (!name.ends_with(is_directory ? future_suffix : note_suffix)) continue;
    const std::optional<TopicPartition> partition = partition_named(name.substr(0, name.rfind('.')));
    if (!partition) continue;
    const std::string path = directory + "/" + name;
    const std::optional<Uuid> topic_id = is_directory ? SKIDWAY_TRY(read_topic_id(disk, path))
                                                      : Uuid::parse(SKIDWAY_TRY(disk.read_file(path)).text());
    if (topic_id) {
      futures.push_back({*partition, *topic_id, path, !is_directory});
    } else {
      SKIDWAY_TRY(disk.remove(path));
    }
  }
  return futures;
}

// The rename comes first, so that no crash leaves a part of it.
Result<> discard_future(runtime::Disk& disk, const FutureFolder& future, bool with_note) {
  if (future.given_up) return disk.remove(future.path);
  const std::string stem = future.path.substr(0, future.path.size() - future_suffix.size());
  if (with_note) {
    const auto note = SKIDWAY_TRY(disk.open(stem + std::string(note_suffix), runtime::OpenMode::replace));
    SKIDWAY_TRY(note->write(0, as_bytes(future.topic_id.to_string())));
    SKIDWAY_TRY(note->sync());
    SKIDWAY_TRY(disk.sync_directory(runtime::parent_directory(stem)));
  }
  const std::string aside = stem + "-delete";
  if (disk.exists(future.path)) SKIDWAY_TRY(disk.rename(future.path, aside));
  SKIDWAY_TRY(disk.sync_directory(runtime::parent_directory(aside)));
  return disk.remove(aside);
}

Result<RecoveredLog> promote_future(runtime::Disk& disk, const Logger& logger, const FutureFolder& future) {
  const std::string directory = runtime::parent_directory(future.path);
  if (disk.exists(future.path)) SKIDWAY_TRY(disk.rename(future.path, folder_of(directory, future.partition)));
  return recover_log(disk, logger, directory, future.partition, future.topic_id);
}

}  // namespace skidway::log
