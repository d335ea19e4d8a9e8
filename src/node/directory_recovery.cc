#include "node/directory_recovery.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "node/directory_keeper.h"

namespace skidway::node {
namespace {

using replication::LogDirectory;
using runtime::Task;

Task<> open_one(runtime::Loop& loop, LogDirectory* directory, runtime::Callback<BrokerEpoch> done) {
  if (directory->failure) co_return done(BrokerEpoch());
  Result<log::RecoveredDirectory> recovered = co_await log::recover_directory(loop, directory->path);
  const Result<int64_t> measured =
      recovered ? directory->room->measure() : std::unexpected(recovered.error());
  if (!measured) {
    directory->failure = measured.error();
    co_return done(BrokerEpoch());
  }
  directory->logs = std::move(recovered->logs);
  done(recovered->previous_broker_epoch);
}

// Logs of one name but different topics are for the metadata to choose between.
Result<> check_for_twins(const std::vector<LogDirectory>& directories) {
  std::map<std::pair<Uuid, int32_t>, const std::string*> folders;
  for (const LogDirectory& directory : directories) {
    for (const log::RecoveredLog& log : directory.logs) {
      const auto [first, added] = folders.try_emplace({log.topic_id, log.partition.partition}, &log.folder);
      if (added) continue;
      return fail(Failure::invalid, "{} and {} hold the same partition: move the stale one out of log.dirs",
                  *first->second, log.folder);
    }
  }
  return {};
}

std::string absolute(const std::string& path) {
  std::error_code no_working_directory;
  const std::filesystem::path full = std::filesystem::absolute(path, no_working_directory);
  return no_working_directory ? path : full.lexically_normal().string();
}

}  // namespace

Task<Result<OpenedDirectories>> open_directories(runtime::Loop& loop, const config::Settings& settings,
                                                 const Storage& storage, const Rooms& rooms) {
  std::vector<LogDirectory> directories;
  for (const std::string& path : settings.log_dirs) {
    directories.push_back({.path = path,
                           .id = storage.directory_id(path),
                           .absolute_path = absolute(path),
                           .room = rooms.of(path),
                           .failure = storage.failure(path)});
  }
  std::vector<runtime::Future<BrokerEpoch>> opened(directories.size());
  runtime::TaskScope tasks;
  for (size_t i = 0; i < directories.size(); ++i)
    tasks.spawn(open_one(loop, &directories[i], opened[i].callback()));

  std::optional<BrokerEpoch> previous;
  for (size_t i = 0; i < directories.size(); ++i) {
    const BrokerEpoch epoch = co_await opened[i];
    if (!directories[i].failure) previous = previous.value_or(epoch) == epoch ? epoch : BrokerEpoch();
  }
  // The last of them has resumed this task from within its own.
  co_await runtime::sleep(loop, 0s);
  for (const LogDirectory& directory : directories) {
    if (!directory.failure) continue;
    if (!previous || directory.path == settings.metadata_log_dir ||
        directory.failure->kind == Failure::unsupported)
      co_return std::unexpected(*directory.failure);
    report_offline(loop, directory.path, *directory.failure);
  }
  if (Result<> distinct = check_for_twins(directories); !distinct)
    co_return std::unexpected(distinct.error());
  co_return OpenedDirectories{std::move(directories), *previous};
}

}  // namespace skidway::node
