// What the path that is given to `skidway log` stands for, and how its commands speak of damage.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/ids.h"
#include "log/batch_reader.h"
#include "runtime/disk.h"

namespace skidway::cli {

struct LogFile {
  enum class Kind : uint8_t {
    segment,
    offset_index,
    time_index,
    transaction_index,
    producer_snapshot,
    metadata_snapshot
  };

  // Nothing for a file of any other kind.
  static std::optional<LogFile> named(const std::filesystem::path& path);
  Result<log::BatchReader> read_batches(runtime::Disk& disk) const;

  std::string path;
  Kind kind;
  Offset base_offset;                  // 0 for a metadata snapshot, and if the name does not say.
  Offset next_base_offset{INT64_MAX};  // Of the segment that follows in the folder.
};

struct LogFolder {
  std::string name;            // Its last part, however the path was spelled.
  std::vector<LogFile> files;  // By offset.
};

struct LogFiles {
  // `path` is a log directory, a partition's folder or one file.
  static Result<LogFiles> at(runtime::Disk& disk, const std::string& path);

  // The log directory that they are in, unless they have been copied out of it.
  std::optional<std::string> directory;
  std::vector<LogFolder> folders;
  bool is_one_file = false;
};

// All of an index file's entries, right or wrong, without the zeros that Kafka pads an active one with.
template <class Entry>
std::vector<Entry> index_entries(ByteSpan contents) {
  const size_t unpadded = as_text(contents).find_last_not_of('\0') + 1;
  std::vector<Entry> entries;
  for (size_t at = 0; at < unpadded && at + Entry::encoded_size <= contents.size();
       at += Entry::encoded_size) {
    entries.push_back(Entry::decode(&contents[at]));
  }
  return entries;
}

struct Damage {
  std::string to_string() const;

  std::string path;
  uint64_t position = 0;
  std::string reason;
};

}  // namespace skidway::cli
