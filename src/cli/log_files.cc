#include "cli/log_files.h"

#include <map>

#include "log/folder.h"
#include "log/text_table.h"

namespace skidway::cli {
namespace {

namespace fs = std::filesystem;

Result<LogFolder> list_folder(runtime::Disk& disk, const fs::path& path, std::string name) {
  LogFolder folder{std::move(name)};
  const std::vector<runtime::DirectoryEntry> entries = SKIDWAY_TRY(disk.list(path));
  for (const runtime::DirectoryEntry& entry : entries) {
    const std::optional<LogFile> file = LogFile::named(path / entry.name);
    // Someone's own server.log is no segment, unless it is asked for by name.
    const bool is_ours =
        entry.name == "bootstrap.checkpoint" || entry.name.find_first_not_of("0123456789") == 20;
    if (file && is_ours && !entry.is_directory) folder.files.push_back(*file);
  }
  LogFile* previous = nullptr;
  for (LogFile& file : folder.files) {
    if (file.kind != LogFile::Kind::segment) continue;
    if (previous != nullptr) previous->next_base_offset = file.base_offset;
    previous = &file;
  }
  return folder;
}

}  // namespace

std::optional<LogFile> LogFile::named(const fs::path& path) {
  const std::map<std::string, Kind> kinds{{".log", Kind::segment},
                                          {".index", Kind::offset_index},
                                          {".timeindex", Kind::time_index},
                                          {".txnindex", Kind::transaction_index},
                                          {".snapshot", Kind::producer_snapshot},
                                          {".checkpoint", Kind::metadata_snapshot}};
  const auto kind = kinds.find(path.extension());
  if (kind == kinds.end()) return std::nullopt;
  const std::string stem = path.stem();
  const int64_t offset = stem.size() == 20 ? log::parse_number<int64_t>(stem).value_or(0) : 0;
  return LogFile{path, kind->second, Offset(std::max<int64_t>(offset, 0))};
}

Result<log::BatchReader> LogFile::read_batches(runtime::Disk& disk) const {
  std::shared_ptr<runtime::File> file = SKIDWAY_TRY(disk.open(path, runtime::OpenMode::read));
  const uint64_t size = SKIDWAY_TRY(file->size());
  if (size > UINT32_MAX) return fail(Failure::corrupt, "{} is larger than any segment can be", path);
  return log::BatchReader(std::move(file), {0, static_cast<uint32_t>(size), base_offset, next_base_offset});
}

Result<LogFiles> LogFiles::at(runtime::Disk& disk, const std::string& path) {
  std::error_code error;
  const fs::path real = fs::canonical(path, error);
  if (error) return fail(Failure::not_found, "cannot open {}: {}", path, error.message());
  const auto is_log_directory = [&](const fs::path& each) { return disk.exists(each / "meta.properties"); };

  LogFiles found{.is_one_file = !fs::is_directory(real, error)};
  const fs::path folder = found.is_one_file ? real.parent_path() : real;
  if (is_log_directory(folder.parent_path())) found.directory = folder.parent_path();
  if (is_log_directory(folder)) found.directory = folder;
  if (found.is_one_file) {
    const std::optional<LogFile> file = LogFile::named(path);
    if (!file) {
      return fail(Failure::invalid,
                  "{} is not a .log, .index, .timeindex, .txnindex, .snapshot or .checkpoint file", path);
    }
    found.folders.push_back({folder.filename(), {*file}});
    return found;
  }

  found.folders.push_back(SKIDWAY_TRY(list_folder(disk, path, folder.filename())));
  const std::vector<runtime::DirectoryEntry> entries = SKIDWAY_TRY(disk.list(path));
  for (const auto& [name, is_directory] : entries) {
    if (!is_directory || !name.contains('-') || name.ends_with("-delete")) continue;
    found.folders.push_back(SKIDWAY_TRY(list_folder(disk, fs::path(path) / name, name)));
  }
  std::erase_if(found.folders, [](const LogFolder& each) { return each.files.empty(); });
  if (found.folders.empty() && !found.directory) {
    return fail(Failure::invalid, "{} holds no logs: give a log directory, a partition's folder or one file",
                path);
  }
  return found;
}

std::string Damage::to_string() const { return log::damage_error(path, position, reason).error().message; }

}  // namespace skidway::cli
