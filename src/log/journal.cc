#include "log/journal.h"

#include <algorithm>
#include <map>

#include "base/big_endian.h"
#include "log/folder.h"
#include "protocol/record_batch.h"
#include "runtime/when_room.h"

namespace skidway::log {
namespace {

// A commit: checksum of the rest (4), size with this header (4), generation (8), entries.
constexpr size_t commit_header_size = 16;
// An entry: topic id (16), partition (4), segment (8), position (4), size of the bytes (4), size of the
// topic's name (2), the name, the bytes.
constexpr size_t entry_header_size = 38;
constexpr size_t max_gathered_bytes = 8 << 20;

struct Write {
  Offset segment;
  uint32_t position = 0;
  Bytes bytes;
};
using WritesByLog = std::map<std::pair<TopicPartition, Uuid>, std::vector<Write>>;

struct JournalFile {
  uint64_t generation = 0;
  std::vector<Bytes> commits;
};

// Ends at a torn commit, or at one that is left from an earlier use of the file.
Result<JournalFile> read_commits(runtime::File& from) {
  JournalFile file;
  const uint64_t file_size = SKIDWAY_TRY(from.size());
  std::array<uint8_t, commit_header_size> header{};
  for (uint64_t position = 0; SKIDWAY_TRY(from.read(position, header)) == header.size();) {
    const auto size = load_big_endian<uint32_t>(header.data() + 4);
    const auto generation = load_big_endian<uint64_t>(header.data() + 8);
    if (size < commit_header_size || size > file_size - position ||
        (position > 0 && generation != file.generation))
      break;
    const Bytes commit = Bytes::uninitialized(size);
    SKIDWAY_TRY(from.read(position, {commit.mutable_data(), commit.size()}));
    if (load_big_endian<uint32_t>(header.data()) != protocol::crc32c(commit.span().subspan(4))) break;
    file.generation = generation;
    file.commits.push_back(commit.slice(commit_header_size));
    position += size;
  }
  return file;
}

void cancel_from(std::vector<Write>& writes, Offset segment, uint32_t position) {
  while (!writes.empty() &&
         std::pair(writes.back().segment, writes.back().position) >= std::pair(segment, position)) {
    writes.pop_back();
  }
  if (!writes.empty() && writes.back().segment == segment) {
    Write& last = writes.back();
    last.bytes = last.bytes.slice(0, std::min<size_t>(last.bytes.size(), position - last.position));
  }
}

void collect_writes(Bytes entries, WritesByLog& logs) {
  while (!entries.empty()) {
    const uint8_t* at = entries.slice(0, entry_header_size).data();
    const Uuid topic_id{load_big_endian<uint64_t>(at), load_big_endian<uint64_t>(at + 8)};
    const Offset segment(load_big_endian<int64_t>(at + 20));
    const auto position = load_big_endian<uint32_t>(at + 28);
    const Bytes name = entries.slice(entry_header_size, load_big_endian<uint16_t>(at + 36));
    const Bytes bytes = entries.slice(entry_header_size + name.size(), load_big_endian<uint32_t>(at + 32));
    auto& writes = logs[{{std::string(name.text()), load_big_endian<int32_t>(at + 16)}, topic_id}];
    if (bytes.empty() && position == JournalPlace::all_before) {
      writes.erase(writes.begin(), std::ranges::lower_bound(writes, segment, {}, &Write::segment));
    } else if (bytes.empty()) {
      cancel_from(writes, segment, position);
    } else {
      writes.push_back({segment, position, bytes});
    }
    entries = entries.slice(entry_header_size + name.size() + bytes.size());
  }
}

Result<> restore(runtime::Disk& disk, const std::string& folder, Uuid topic_id,
                 std::span<const Write> writes) {
  const std::optional<Uuid> found = SKIDWAY_TRY(read_topic_id(disk, folder));
  if (found != topic_id) {
    // A deletion cancels a log's entries before its folder goes, so the other topic is the older one.
    if (found) SKIDWAY_TRY(set_folder_aside(disk, folder, *found, "stray"));
    SKIDWAY_TRY(make_folder(disk, folder, topic_id));
  }
  std::shared_ptr<runtime::File> file;
  Offset open_segment;
  for (const Write& write : writes) {
    if (std::exchange(open_segment, write.segment) != write.segment) {
      file = SKIDWAY_TRY(disk.open(offset_file(folder, write.segment, ".log"), runtime::OpenMode::write));
    }
    SKIDWAY_TRY(file->write(write.position, write.bytes.span()));
  }
  return {};
}

Result<> replay(runtime::Disk& disk, const std::string& directory, std::span<const std::string> paths) {
  std::map<uint64_t, std::vector<Bytes>> generations;
  for (const std::string& path : paths) {
    // A commit that only the page cache holds must not vanish after it has been acted on.
    const auto opened = SKIDWAY_TRY(disk.open(path, runtime::OpenMode::read));
    SKIDWAY_TRY(opened->sync());
    JournalFile file = SKIDWAY_TRY(read_commits(*opened));
    generations[file.generation] = std::move(file.commits);
  }
  WritesByLog logs;
  for (const auto& [generation, commits] : generations) {
    for (const Bytes& commit : commits) collect_writes(commit, logs);
  }
  for (const auto& [log, writes] : logs) {
    if (!writes.empty()) SKIDWAY_TRY(restore(disk, folder_of(directory, log.first), log.second, writes));
  }
  return {};
}

Result<std::shared_ptr<runtime::File>> create_file(runtime::Disk& disk, const std::string& path) {
  const std::string folder = runtime::parent_directory(path);
  SKIDWAY_TRY(disk.make_directory(folder));
  auto file = SKIDWAY_TRY(disk.open(path, runtime::OpenMode::replace));
  SKIDWAY_TRY(disk.sync_directory(folder));
  SKIDWAY_TRY(disk.sync_directory(runtime::parent_directory(folder)));
  return file;
}

}  // namespace

std::string journal_folder(const std::string& directory) { return directory + "/skidway-journal"; }

Result<> replay_journals(runtime::Disk& disk, const std::string& directory) {
  const std::string folder = journal_folder(directory);
  if (!disk.exists(folder)) return {};
  std::map<std::string, std::vector<std::string>> files_by_loop;
  const std::vector<runtime::DirectoryEntry> entries = SKIDWAY_TRY(disk.list(folder));
  for (const runtime::DirectoryEntry& entry : entries) {
    if (!entry.name.ends_with(".journal")) continue;
    files_by_loop[entry.name.substr(0, entry.name.find('-'))].push_back(folder + "/" + entry.name);
  }
  for (const auto& [loop, paths] : files_by_loop) SKIDWAY_TRY(replay(disk, directory, paths));
  return {};
}

// The rename drops all files at once. Entries must not outlive the notes that cancel them.
Result<> remove_journals(runtime::Disk& disk, const std::string& directory) {
  const std::string folder = journal_folder(directory);
  if (!disk.exists(folder)) return {};
  const std::string drained = folder + "-0.drained-delete";
  SKIDWAY_TRY(disk.remove(drained));
  SKIDWAY_TRY(disk.rename(folder, drained));
  SKIDWAY_TRY(disk.sync_directory(directory));
  return disk.remove(drained);
}

// Generations start at random, so that no record's contents can pass for a commit.
Journal::Journal(runtime::Loop& loop, const std::string& directory, int number, uint64_t file_bytes,
                 Events events)
    : loop_(loop),
      file_bytes_(file_bytes),
      events_(std::move(events)),
      generation_((loop.random().next() >> 3) * 2 + 2),
      commit_retry_(loop),
      release_retry_(loop) {
  for (size_t i = 0; i < halves_.size(); ++i) {
    halves_[i] = std::make_shared<Half>();
    halves_[i]->path = fmt::format("{}/{}-{}.journal", journal_folder(directory), number, i);
  }
}

bool Journal::backlogged() const { return gathering_.size() > max_gathered_bytes; }

void Journal::append(const JournalPlace& place, std::span<const Bytes> bytes, runtime::Job durable) {
  if (failed_) return;
  if (gathering_.empty()) gathering_.extend(commit_header_size);
  size_t size = 0;
  for (const Bytes& part : bytes) size += part.size();
  uint8_t* at = gathering_.extend(entry_header_size);
  store_big_endian(at, place.topic_id.high);
  store_big_endian(at + 8, place.topic_id.low);
  store_big_endian(at + 16, place.partition.partition);
  store_big_endian(at + 20, place.segment.value);
  store_big_endian(at + 28, place.position);
  store_big_endian(at + 32, static_cast<uint32_t>(size));
  store_big_endian(at + 36, static_cast<uint16_t>(place.partition.topic.size()));
  gathering_.append(as_bytes(place.partition.topic));
  for (const Bytes& part : bytes) gathering_.append(part.span());
  waiters_.push_back(std::move(durable));

  if (committing_ || std::exchange(scheduled_, true)) return;
  loop_.defer(lifetime_.guard([this] {
    scheduled_ = false;
    commit();
  }));
}

void Journal::commit() {
  if (committing_ || failed_ || waiters_.empty()) return;
  // While the other half is still needed, this one grows on.
  const bool turn_over = position_ >= file_bytes_ && other_half_free_;
  if (turn_over) {
    ++generation_;
    position_ = 0;
    other_half_free_ = false;
  }
  ByteBuffer buffer = std::exchange(gathering_, std::move(spare_));
  store_big_endian(buffer.data() + 4, static_cast<uint32_t>(buffer.size()));
  store_big_endian(buffer.data() + 8, generation_);
  const uint64_t position = std::exchange(position_, position_ + buffer.size());
  std::swap(waiters_, committing_waiters_);
  committing_ = true;
  write_commit(std::move(buffer), position);
  if (turn_over) events_.full();
}

void Journal::write_commit(ByteBuffer buffer, uint64_t position) {
  using Written = std::pair<Result<>, ByteBuffer>;
  loop_.compute(
      [buffer = std::move(buffer), half = halves_[generation_ % 2], position,
       &disk = loop_.disk()]() mutable {
        const auto write = [&]() -> Result<> {
          if (!half->file) half->file = SKIDWAY_TRY(create_file(disk, half->path));
          store_big_endian(buffer.data(), protocol::crc32c(buffer.span().subspan(4)));
          SKIDWAY_TRY(half->file->write(position, buffer.span()));
          return half->file->sync();
        };
        Result<> outcome = write();
        return Written(std::move(outcome), std::move(buffer));
      },
      lifetime_.guard([this, position](Written written) {
        if (written.first) return finish_commit(std::move(written.second));
        on_error(std::move(written.first).error(), commit_retry_,
                 [this, position, same = std::move(written.second)]() mutable {
                   write_commit(std::move(same), position);
                 });
      }));
}

void Journal::finish_commit(ByteBuffer buffer) {
  spare_ = std::move(buffer);
  spare_.resize(0);
  std::vector<runtime::Job> durable = std::exchange(committing_waiters_, {});
  committing_ = false;
  commit();
  const auto alive = lifetime_.watch();
  for (runtime::Job& waiter : durable) {
    waiter();
    if (!*alive) return;
  }
  if (idle()) events_.idle();
}

// Erases the first commit, and with it the whole generation, before any of it is overwritten.
void Journal::release_full_file() {
  if (failed_) return;
  releasing_ = true;
  loop_.compute(
      [half = halves_[(generation_ + 1) % 2], usual_size = file_bytes_]() -> Result<> {
        constexpr std::array<uint8_t, commit_header_size> zeros{};
        SKIDWAY_TRY(half->file->write(0, ByteSpan(zeros)));
        SKIDWAY_TRY(half->file->sync());
        // It grew while the other was still needed.
        return SKIDWAY_TRY(half->file->size()) > 2 * usual_size ? half->file->truncate(usual_size)
                                                                : Result<>();
      },
      lifetime_.guard([this](Result<> outcome) {
        if (!outcome)
          return on_error(std::move(outcome).error(), release_retry_, [this] { release_full_file(); });
        releasing_ = false;
        other_half_free_ = true;
        if (idle()) events_.idle();
      }));
}

void Journal::rest() {
  spare_ = {};
  if (gathering_.empty()) gathering_ = {};
}

void Journal::on_error(Error error, runtime::Timer& timer, runtime::Job again) {
  if (error.kind == Failure::no_space) return timer.start(runtime::room_retry_delay, std::move(again));
  failed_ = true;
  events_.failed(std::move(error));
}

}  // namespace skidway::log
