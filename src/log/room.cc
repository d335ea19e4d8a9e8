#include "log/room.h"

#include <algorithm>

namespace skidway::log {
namespace {

constexpr uint64_t largest_default_reserve = 1 << 30;
constexpr uint64_t largest_ballast = 16 << 20;
constexpr uint64_t page_bytes = 4096;
// Other programs may be filling the disk too.
constexpr Duration longest_unmeasured = 100ms;

// How much of the ballast a file must leave to those that matter more. Deleting a topic takes a record in the
// metadata log and a note in a journal.
uint64_t share_to_leave(const std::string& file, uint64_t whole) {
  if (file.ends_with(".checkpoint.tmp")) return whole / 2;
  if (file.contains("/__cluster_metadata-0/")) return 0;
  return file.ends_with(".journal") ? whole / 8 : file.ends_with(".log") ? whole / 4 * 3 : whole / 2;
}

}  // namespace

Room::Room(runtime::Disk& disk, Logger logger, std::string path, int64_t reserve_bytes)
    : disk_(disk), logger_(logger), path_(std::move(path)), wanted_reserve_(reserve_bytes) {}

int64_t Room::threshold(Level level) const {
  const int64_t wanted = wanted_reserve_;
  const int64_t reserve =
      wanted >= 0 ? wanted : static_cast<int64_t>(std::min(total_bytes_ / 10, largest_default_reserve));
  return level == Level::low ? reserve : std::min<int64_t>(reserve / 4, largest_ballast);
}

uint64_t Room::whole_ballast() const {
  return std::min(total_bytes_ / 16, largest_ballast) / page_bytes * page_bytes;
}

Result<int64_t> Room::measure(uint64_t unwritten) {
  // Of a file, so that a directory which has been unmounted or emptied does not pass.
  runtime::Space space = SKIDWAY_TRY(disk_.space(path_ + "/meta.properties"));
  // Some file systems give no size at all.
  if (space.total_bytes == 0) space = {INT64_MAX, INT64_MAX};
  total_bytes_ = space.total_bytes;
  free_bytes_ = space.free_bytes;
  const auto free = static_cast<int64_t>(space.free_bytes - std::min(unwritten, space.free_bytes));
  // Another loop's promise may be written already, so it is no reason to refuse internal topics.
  const int64_t unpromised = std::min(free, static_cast<int64_t>(space.free_bytes) - promised_bytes_);
  if (unpromised <= threshold(Level::low)) sink_to(free <= threshold(Level::none) ? Level::none : Level::low);
  return unpromised;
}

void Room::sink_to(Level level) {
  Level before = level_;
  while (before < level && !level_.compare_exchange_weak(before, level)) continue;
  if (before != Level::ample) return;
  logger_.warning(
      "The directory {} is nearly full, so producers are refused until there is room: {} bytes are free, and "
      "log.dir.reserve.bytes keeps {}. Delete a topic, shorten its retention, or enlarge the disk",
      path_, free_bytes_.load(), threshold(Level::low));
}

Result<> Room::tend() {
  const int64_t before_ballast = SKIDWAY_TRY(measure());
  const std::scoped_lock lock(ballast_mutex_);
  if (!restore_ballast(before_ballast - threshold(Level::none)) || level() == Level::ample) return {};
  const int64_t free = SKIDWAY_TRY(measure());
  // The margins keep it from going back and forth with every batch.
  if (free - threshold(Level::none) > threshold(Level::low)) {
    level_ = Level::ample;
    logger_.info("The directory {} has room again", path_);
  } else if (free > 2 * threshold(Level::none)) {
    level_ = Level::low;
  }
  return {};
}

uint64_t Room::ballast() {
  if (!ballast_) ballast_ = disk_.status(ballast_path()).value_or(runtime::FileStatus()).size;
  return *ballast_;
}

// False while there is no room for it.
bool Room::restore_ballast(int64_t spare_bytes) {
  const uint64_t whole = whole_ballast();
  if (!ballast_possible_ || ballast() >= whole) return true;
  if (spare_bytes < static_cast<int64_t>(whole - ballast())) return false;
  const auto file = disk_.open(ballast_path(), runtime::OpenMode::write);
  const Result<> grown = file ? (*file)->allocate(whole) : std::unexpected(file.error());
  ballast_.reset();
  if (!grown && grown.error().kind == Failure::no_space) return false;
  ballast_possible_ = grown.has_value();
  return true;
}

bool Room::give_up_ballast(const std::string& file, uint64_t bytes) {
  const std::scoped_lock lock(ballast_mutex_);
  std::ignore = measure();
  sink_to(Level::none);
  // In slices, since whatever has filled the disk may take each at once.
  const uint64_t slice = (bytes / page_bytes + 2) * page_bytes;
  if (ballast() < slice + share_to_leave(file, whole_ballast())) return false;
  const auto opened = disk_.open(ballast_path(), runtime::OpenMode::write);
  if (!opened || !(*opened)->truncate(ballast() - slice)) return false;
  *ballast_ -= slice;
  return true;
}

// Only before a measurement, so that loops share nothing while there is plenty of room.
void RoomMeter::promise() {
  const auto bytes =
      static_cast<int64_t>(unwritten_bytes_ - std::exchange(promised_bytes_, unwritten_bytes_));
  if (bytes == 0) return;
  room_->count_promised(bytes);
  loop_.post([room = room_, bytes] { room->count_promised(-bytes); });
}

bool RoomMeter::admit(size_t bytes, bool internal) {
  const Room::Level refused = internal ? Room::Level::none : Room::Level::low;
  if (room_->level() >= refused) return false;
  if (std::exchange(turn_, loop_.now()) != loop_.now()) unwritten_bytes_ = promised_bytes_ = 0;
  if (least_free_bytes_ <= room_->threshold(refused) || turn_ - measured_at_ > longest_unmeasured) {
    measured_at_ = turn_;
    promise();
    // A directory that cannot be measured has failed, which is noticed elsewhere.
    least_free_bytes_ = room_->measure(unwritten_bytes_).value_or(0);
    if (room_->level() >= refused) return false;
  }
  unwritten_bytes_ += bytes;
  // The journal may hold a copy, and the other loops may write as much.
  least_free_bytes_ -= static_cast<int64_t>(2 * bytes * loops_);
  return true;
}

}  // namespace skidway::log
