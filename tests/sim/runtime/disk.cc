#include "sim/runtime/disk.h"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <vector>

namespace skidway::sim {

using Entries = std::map<std::string, std::shared_ptr<SimDisk::Inode>>;

struct SimDisk::Inode {
  // A write, or with no bytes a change of size to `position`.
  struct Write {
    uint64_t position = 0;
    std::optional<std::string> bytes;
  };
  // Names that change together, as the two of a rename do. A null inode removes the name.
  using Relink = Entries;

  bool is_directory = false;
  bool locked = false;
  int64_t modified_ms = 0;
  // A size that only `allocate` gave it, which needs no memory.
  uint64_t allocated = 0;
  std::string contents, durable_contents;
  std::vector<Write> unsynced_writes;
  Entries entries, durable_entries;
  std::vector<Relink> unsynced_relinks;

  static void apply(const Write& write, std::string& to) {
    if (!write.bytes) return to.resize(write.position);
    if (to.size() < write.position + write.bytes->size()) to.resize(write.position + write.bytes->size());
    std::ranges::copy(*write.bytes, to.data() + write.position);
  }
  static void apply(const Relink& relink, Entries& to) {
    for (const auto& [name, inode] : relink) {
      to.erase(name);
      if (inode) to.emplace(name, inode);
    }
  }

  uint64_t size() const { return std::max<uint64_t>(contents.size(), allocated); }
  uint64_t used_bytes() const {
    uint64_t used = (size() + block_bytes - 1) / block_bytes * block_bytes;
    for (const auto& [name, child] : entries) used += child->used_bytes();
    return used;
  }

  void change(Write write) {
    apply(write, contents);
    unsynced_writes.push_back(std::move(write));
  }
  void change(Relink relink) {
    apply(relink, entries);
    unsynced_relinks.push_back(std::move(relink));
  }
  void sync() {
    for (const Write& write : std::exchange(unsynced_writes, {})) apply(write, durable_contents);
    for (const Relink& relink : std::exchange(unsynced_relinks, {})) apply(relink, durable_entries);
  }
  void sync_tree() {
    sync();
    for (const auto& [name, child] : entries) child->sync_tree();
  }
};

namespace {

using Inode = SimDisk::Inode;

std::unexpected<Error> io_error(const std::string& path) {
  return fail(Failure::other, "{}: Input/output error", path);
}

std::unexpected<Error> missing(const std::string& path) {
  return fail(Failure::not_found, "{}: No such file or directory", path);
}

std::unexpected<Error> full(const std::string& path) {
  return fail(Failure::no_space, "{}: No space left on device", path);
}

}  // namespace

class SimDisk::File final : public runtime::File {
 public:
  File(SimDisk& disk, std::shared_ptr<Inode> inode, std::string path, bool writable)
      : disk_(disk), inode_(std::move(inode)), path_(std::move(path)), writable_(writable) {
    ++disk_.open_files;
  }
  ~File() override {
    --disk_.open_files;
    if (holds_lock_) inode_->locked = false;
  }

  bool take_lock() { return holds_lock_ = !std::exchange(inode_->locked, true); }

  Result<uint64_t> size() override { return inode_->size(); }

  Result<size_t> read(uint64_t position, std::span<uint8_t> into) override {
    SKIDWAY_TRY(disk_.check_readable(path_));
    if (position >= inode_->contents.size()) return 0;
    return inode_->contents.copy(reinterpret_cast<char*>(into.data()), into.size(), position);
  }

  Result<> write(uint64_t position, std::span<const ByteSpan> parts) override {
    SKIDWAY_TRY(begin_change());
    std::string bytes;
    for (const ByteSpan part : parts) bytes += as_text(part);
    const uint64_t end = position + bytes.size();
    uint64_t room = disk_.room_for(*inode_, path_);
    while (room < end && disk_.make_room(path_, bytes.size())) room = disk_.room_for(*inode_, path_);
    if (room < end) bytes.resize(room - std::min(room, position));
    ++disk_.writes;
    disk_.bytes_written += bytes.size();
    if (!bytes.empty()) inode_->change(Inode::Write{position, std::move(bytes)});
    if (room < end) return full(path_);
    return {};
  }

  Result<> sync() override {
    SKIDWAY_TRY(disk_.begin_sync(path_));
    inode_->sync();
    return {};
  }

  void prefetch(uint64_t /*position*/, uint64_t /*size*/) override {}
  void reserve(uint64_t /*bytes*/) override {}

  Result<> allocate(uint64_t size) override {
    SKIDWAY_TRY(begin_change());
    if (disk_.room_for(*inode_, path_) < size) return full(path_);
    inode_->allocated = std::max(inode_->allocated, size);
    return {};
  }

 private:
  Result<> begin_change() {
    if (!writable_) return io_error(path_);
    SKIDWAY_TRY(disk_.check_writable(path_));
    disk_.touch(*inode_);
    return {};
  }

  Result<> resize(uint64_t size) override {
    SKIDWAY_TRY(begin_change());
    inode_->allocated = std::min(inode_->allocated, size);
    if (inode_->allocated == 0) inode_->change(Inode::Write{size, std::nullopt});
    return {};
  }

  SimDisk& disk_;
  std::shared_ptr<Inode> inode_;
  std::string path_;
  bool writable_;
  bool holds_lock_ = false;
};

SimDisk::SimDisk(uint64_t seed)
    : random_(seed), root_(std::make_shared<Inode>(Inode{.is_directory = true})) {}

const SimDisk::Volumes::value_type* SimDisk::volume_of(const std::string& path) const {
  for (const auto& volume : volumes_) {
    if (path == volume.first || path.starts_with(volume.first + "/")) return &volume;
  }
  return nullptr;
}

Result<> SimDisk::check_readable(const std::string& path) const {
  if (const auto* volume = volume_of(path); volume != nullptr && volume->second.unreadable)
    return io_error(path);
  return {};
}

Result<> SimDisk::check_writable(const std::string& path) const {
  if (const auto* volume = volume_of(path); failing || (volume != nullptr && volume->second.failing))
    return io_error(path);
  return check_readable(path);
}

Result<> SimDisk::begin_sync(const std::string& path) {
  if (failing_syncs) return io_error(path);
  SKIDWAY_TRY(check_writable(path));
  if (const auto* volume = volume_of(path); volume != nullptr && volume->second.hanging)
    hang_ = &volume->second;
  ++syncs;
  return {};
}

runtime::Space SimDisk::space_of(const Volumes::value_type* volume) const {
  constexpr uint64_t plenty = uint64_t{1} << 40;
  if (volume == nullptr || !volume->second.capacity) return {plenty, plenty};
  const std::shared_ptr<Inode> top = find(volume->first);
  const uint64_t total = *volume->second.capacity;
  return {total, total - std::min(total, volume->second.foreign_bytes + (top ? top->used_bytes() : 0))};
}

uint64_t SimDisk::room_for(const Inode& file, const std::string& path) const {
  return file.used_bytes() + space_of(volume_of(path)).free_bytes / block_bytes * block_bytes;
}

void SimDisk::touch(Inode& inode) const {
  if (wall_time_ms) inode.modified_ms = wall_time_ms();
}

std::shared_ptr<Inode> SimDisk::find(const std::string& path) const {
  std::shared_ptr<Inode> inode = root_;
  for (const auto part : std::views::split(path, '/')) {
    const std::string name(part.begin(), part.end());
    if (name.empty() || name == ".") continue;
    const auto entry = inode->entries.find(name);
    if (entry == inode->entries.end()) return nullptr;
    inode = entry->second;
  }
  return inode;
}

Result<std::pair<std::shared_ptr<Inode>, std::string>> SimDisk::parent_for_change(
    const std::string& path) const {
  SKIDWAY_TRY(check_writable(path));
  std::shared_ptr<Inode> parent = find(runtime::parent_directory(path));
  if (!parent || !parent->is_directory) return missing(path);
  const std::string trimmed = path.substr(0, path.find_last_not_of('/') + 1);
  return std::pair(std::move(parent), trimmed.substr(trimmed.rfind('/') + 1));
}

Result<std::shared_ptr<runtime::File>> SimDisk::open(const std::string& path, runtime::OpenMode mode) {
  SKIDWAY_TRY(check_readable(path));
  std::shared_ptr<Inode> inode = find(path);
  if (!inode) {
    if (mode < runtime::OpenMode::write) return missing(path);
    const auto [parent, name] = SKIDWAY_TRY(parent_for_change(path));
    inode = std::make_shared<Inode>();
    touch(*inode);
    parent->change(Entries{{name, inode}});
  }
  if (inode->is_directory) return fail(Failure::other, "{}: Is a directory", path);
  auto file = std::make_shared<File>(*this, inode, path, mode != runtime::OpenMode::read);
  if (mode == runtime::OpenMode::replace) SKIDWAY_TRY(file->truncate(0));
  return file;
}

Result<std::shared_ptr<runtime::File>> SimDisk::lock(const std::string& path) {
  std::shared_ptr<runtime::File> file = SKIDWAY_TRY(open(path, runtime::OpenMode::write));
  if (!static_cast<File&>(*file).take_lock()) return fail(Failure::in_use, "{} is locked", path);
  return file;
}

bool SimDisk::exists(const std::string& path) { return find(path) != nullptr; }

Result<std::vector<runtime::DirectoryEntry>> SimDisk::list(const std::string& directory) {
  SKIDWAY_TRY(check_readable(directory));
  const std::shared_ptr<Inode> inode = find(directory);
  if (!inode) return missing(directory);
  if (!inode->is_directory) return fail(Failure::other, "{}: Not a directory", directory);
  std::vector<runtime::DirectoryEntry> entries;
  for (const auto& [name, child] : inode->entries) entries.push_back({name, child->is_directory});
  return entries;
}

Result<> SimDisk::make_directory(const std::string& path) {
  if (exists(path)) return {};
  const auto [parent, name] = SKIDWAY_TRY(parent_for_change(path));
  parent->change(Entries{{name, std::make_shared<Inode>(Inode{.is_directory = true})}});
  return {};
}

Result<> SimDisk::rename(const std::string& from, const std::string& to) {
  const std::shared_ptr<Inode> inode = find(from);
  if (!inode) return missing(from);
  if (const auto target = find(to); target && !target->entries.empty()) {
    return fail(Failure::other, "{}: Directory not empty", to);
  }
  const auto [old_parent, old_name] = SKIDWAY_TRY(parent_for_change(from));
  const auto [new_parent, new_name] = SKIDWAY_TRY(parent_for_change(to));
  if (old_parent == new_parent) {
    new_parent->change(Entries{{new_name, inode}, {old_name, nullptr}});
  } else {
    old_parent->change(Entries{{old_name, nullptr}});
    new_parent->change(Entries{{new_name, inode}});
  }
  return {};
}

Result<> SimDisk::remove(const std::string& path) {
  if (!exists(path)) return {};
  const auto [parent, name] = SKIDWAY_TRY(parent_for_change(path));
  parent->change(Entries{{name, nullptr}});
  return {};
}

Result<> SimDisk::sync_directory(const std::string& path) {
  SKIDWAY_TRY(begin_sync(path));
  const std::shared_ptr<Inode> inode = find(path);
  if (!inode) return missing(path);
  inode->sync();
  return {};
}

Result<runtime::FileStatus> SimDisk::status(const std::string& path) {
  SKIDWAY_TRY(check_readable(path));
  const std::shared_ptr<Inode> inode = find(path);
  if (!inode) return missing(path);
  return runtime::FileStatus{inode->size(), inode->modified_ms};
}

Result<> SimDisk::set_modified(const std::string& path, int64_t time_ms) {
  SKIDWAY_TRY(check_writable(path));
  const std::shared_ptr<Inode> inode = find(path);
  if (!inode) return missing(path);
  inode->modified_ms = time_ms;
  return {};
}

Result<runtime::Space> SimDisk::space(const std::string& path) {
  SKIDWAY_TRY(status(path));
  return space_of(volume_of(path));
}

void SimDisk::cut_power() { lose_unsynced(*root_); }

void SimDisk::wipe() { root_ = std::make_shared<Inode>(Inode{.is_directory = true}); }

void SimDisk::sync_everything() { root_->sync_tree(); }

void SimDisk::lose_unsynced(Inode& inode) {
  for (Inode::Write& write : std::exchange(inode.unsynced_writes, {})) {
    if (loses_all_unsynced || random_.one_in(3)) continue;
    if (write.bytes && random_.one_in(3)) write.bytes->resize(random_.below(write.bytes->size()));
    Inode::apply(write, inode.durable_contents);
  }
  for (const Inode::Relink& relink : std::exchange(inode.unsynced_relinks, {})) {
    if (!loses_all_unsynced && random_.one_in(2)) Inode::apply(relink, inode.durable_entries);
  }
  inode.contents = inode.durable_contents;
  inode.entries = inode.durable_entries;
  for (const auto& [name, child] : inode.entries) lose_unsynced(*child);
}

}  // namespace skidway::sim
