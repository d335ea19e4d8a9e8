#include "node/directory_recovery.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "log/folder.h"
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
  Task<Result<std::vector<log::FutureFolder>>> listing = runtime::in_pool(
      loop, [&disk = loop.disk(), path = directory->path] { return log::list_futures(disk, path); });
  Result<std::vector<log::FutureFolder>> futures = co_await listing;
  if (!futures) {
    directory->failure = futures.error();
    co_return done(BrokerEpoch());
  }
  directory->logs = std::move(recovered->logs);
  directory->futures = std::move(*futures);
  done(recovered->previous_broker_epoch);
}

// A copy beside its original starts again. One that is alone takes its place, unless the original may be in a
// directory that is offline.
Task<> settle_futures(runtime::Loop& loop, std::vector<LogDirectory>* directories) {
  if (std::ranges::all_of(*directories, [](const LogDirectory& each) { return each.futures.empty(); }))
    co_return;
  std::set<std::pair<Uuid, int32_t>> originals;
  bool all_online = true;
  for (const LogDirectory& directory : *directories) {
    all_online = all_online && !directory.failure;
    for (const log::RecoveredLog& log : directory.logs)
      originals.emplace(log.topic_id, log.partition.partition);
  }
  for (LogDirectory& directory : *directories) {
    for (const log::FutureFolder& future : std::exchange(directory.futures, {})) {
      const bool alone = !originals.contains({future.topic_id, future.partition.partition});
      // A later topic has the name.
      const bool obsolete =
          std::ranges::count(directory.logs, future.partition, &log::RecoveredLog::partition) > 0;
      if (alone && all_online && !obsolete && !future.given_up) {
        Task<Result<log::RecoveredLog>> promoting =
            runtime::in_pool(loop, [&disk = loop.disk(), logger = loop.logger("log"), future] {
              return log::promote_future(disk, logger, future);
            });
        Result<log::RecoveredLog> promoted = co_await promoting;
        if (!promoted) {
          directory.failure = promoted.error();
          break;
        }
        loop.logger("log").info("Finished the move of {} to {}", future.partition, directory.path);
        directory.logs.push_back(std::move(*promoted));
        continue;
      }
      if (!alone || (!all_online && !obsolete)) directory.futures.push_back(future);
      if (alone && !all_online && !obsolete) continue;
      Task<Result<>> discarding =
          runtime::in_pool(loop, [&disk = loop.disk(), future] { return log::discard_future(disk, future); });
      const Result<> discarded = co_await discarding;
      if (discarded) continue;
      directory.failure = discarded.error();
      break;
    }
    if (!directory.failure) continue;
    directory.logs.clear();
    directory.futures.clear();
  }
}

// A replica was dropped while its directory did not work, and then added again in another. The more complete
// log stays, and the other is set aside. Logs of one name but different topics are for the metadata to choose
// between. True if there were twins.
Task<Result<bool>> settle_twins(runtime::Loop& loop, std::vector<LogDirectory>* directories) {
  const auto progress = [](const log::RecoveredLog* log) {
    return std::pair(log->epochs.last_epoch(),
                     log->segments.empty() ? Offset() : log->segments.back().end_offset());
  };
  std::map<std::pair<Uuid, int32_t>, const log::RecoveredLog*> best;
  std::set<std::string> outdated;
  for (const LogDirectory& directory : *directories) {
    for (const log::RecoveredLog& log : directory.logs) {
      const log::RecoveredLog*& kept = best[{log.topic_id, log.partition.partition}];
      const log::RecoveredLog* other =
          kept == nullptr || progress(&log) > progress(kept) ? std::exchange(kept, &log) : &log;
      if (other != nullptr) outdated.insert(other->folder);
    }
  }
  for (LogDirectory& directory : *directories)
    std::erase_if(directory.logs,
                  [&](const log::RecoveredLog& log) { return outdated.contains(log.folder); });
  for (const std::string& folder : outdated) {
    auto work = [&disk = loop.disk(), folder, unique = loop.random().uuid()] {
      return log::set_folder_aside(disk, folder, unique, "stray");
    };
    Task<Result<std::string>> renaming = runtime::in_pool(loop, std::move(work));
    const Result<std::string> aside = co_await renaming;
    if (!aside) co_return std::unexpected(aside.error());
    loop.logger("log").warning(
        "Another directory has a later log than {}, which is now {}. Delete it once the partition is in sync",
        folder, *aside);
  }
  co_return !outdated.empty();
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
  co_await settle_futures(loop, &directories);
  const bool none_works =
      std::ranges::all_of(directories, [](const LogDirectory& each) { return each.failure.has_value(); });
  for (const LogDirectory& directory : directories) {
    if (!directory.failure) continue;
    if (none_works || directory.path == settings.metadata_log_dir ||
        directory.failure->kind == Failure::unsupported)
      co_return std::unexpected(*directory.failure);
    report_offline(loop, directory.path, *directory.failure);
  }
  const Result<bool> had_twins = co_await settle_twins(loop, &directories);
  if (!had_twins) co_return std::unexpected(had_twins.error());
  // Which twin was counted on is not certain, so the broker claims to have lost nothing only without any.
  co_return OpenedDirectories{std::move(directories), *had_twins ? BrokerEpoch() : *previous};
}

}  // namespace skidway::node
