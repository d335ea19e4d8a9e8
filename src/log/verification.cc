#include "log/verification.h"

#include <algorithm>

#include "log/folder.h"

namespace skidway::log {

bool drop_damaged(Records& records) {
  // What has yet to be written follows what is in the file.
  if (records.batches.empty() || !records.batches.parts().front().in_file()) return false;
  runtime::FileSlice slice = records.batches.parts().front().slice;
  const auto from = static_cast<uint32_t>(slice.position);
  const auto to = static_cast<uint32_t>(from + slice.size);
  BatchReader reader(slice.file, {from, to, records.first_offset, records.end_offset});
  while (reader.next().value_or(std::nullopt)) {
  }
  if (reader.position() == to) return false;
  const bool truncated = slice.stale();
  slice.size = truncated ? 0 : reader.position() - from;
  records.batches = {};
  records.batches.append(std::move(slice));
  return !truncated;
}

void Inspection::step(size_t bytes, const std::function<void(const protocol::BatchView&)>& take) {
  const Result<> outcome = read(bytes, take);
  if (outcome) return;
  done_ = true;
  // A want of file descriptors says nothing about the file.
  if (outcome.error().kind != Failure::no_space)
    damage_ = damage_error(path_, position(), outcome.error().message).error();
}

Result<> Inspection::read(size_t bytes, const std::function<void(const protocol::BatchView&)>& take) {
  if (!reader_) {
    if (!disk_.exists(path_)) return fail(Failure::corrupt, "the file is missing");
    std::shared_ptr<runtime::File> file = SKIDWAY_TRY(disk_.open(path_, runtime::OpenMode::read));
    range_.to = static_cast<uint32_t>(std::min<uint64_t>(range_.to, SKIDWAY_TRY(file->size())));
    reader_.emplace(std::move(file), range_);
  }
  for (const size_t enough = position() + bytes; position() < enough && !done_;) {
    const std::optional<protocol::BatchView> batch = SKIDWAY_TRY(reader_->next());
    done_ = !batch;
    if (batch && take) take(*batch);
  }
  if (!reader_->damage().empty()) return fail(Failure::corrupt, "{}", reader_->damage());
  if (done_ &&
      ends_early(disk_, path_, range_.first_offset, next_offset(), range_.end_offset, may_have_gaps_))
    return fail(Failure::corrupt, "the records end there, too early");
  return {};
}

}  // namespace skidway::log
