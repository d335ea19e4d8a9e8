// Taking snapshots, so that the log, and the time to start, do not grow with the cluster's age.

#include "protocol/record_batch.h"
#include "raft/driver.h"

namespace skidway::raft {

void Driver::note_delivered(const CommittedBatch& batch) {
  delivered_ = batch.end_offset;
  if (bytes_since_snapshot_ == 0) first_since_snapshot_ = loop_.now();
  // With the header, so that control batches count too.
  bytes_since_snapshot_ += protocol::BatchView::header_size;
  for (const Bytes& value : batch.records) bytes_since_snapshot_ += value.size();
  last_delivered_ = {batch.epoch, batch.timestamp_ms};
}

bool Driver::snapshot_is_due() const {
  const Millis interval = settings_.metadata_log_max_snapshot_interval;
  const bool old =
      interval > 0s && bytes_since_snapshot_ > 0 && loop_.now() - first_since_snapshot_ >= interval;
  return old || bytes_since_snapshot_ >= settings_.metadata_log_max_record_bytes_between_snapshots;
}

void Driver::take_snapshot_if_due() {
  // A snapshot that is ahead of the synced log would cost that log at the next start.
  if (writing_snapshot_ || installing_snapshot_ || !snapshot_is_due() ||
      log_->records().durable_offset() < delivered_)
    return;
  Listener::Capture capture;
  for (const Listener* listener : listeners_) {
    if (!capture) capture = listener->capture();
  }
  if (!capture) return;

  const auto [epoch, timestamp_ms] = last_delivered_;
  const LogEnd id{epoch, delivered_};
  SKIDWAY_CHECK(id.offset <= log_->committed(), "a snapshot covers only what is committed");
  const Membership& membership = log_->membership_at(id.offset);
  SnapshotContents contents{{}, membership.kraft_version > 0 ? std::optional(membership) : std::nullopt};
  writing_snapshot_ = true;
  bytes_since_snapshot_ = 0;
  loop_.compute(
      [files = files_, id, timestamp_ms = timestamp_ms, contents = std::move(contents),
       capture = std::move(capture)]() mutable -> Result<> {
        contents.records = capture();
        SKIDWAY_TRY(files.write_snapshot(id, encode_snapshot(contents, timestamp_ms, id.epoch)));
        return files.remove_snapshots_before(id);
      },
      lifetime_.guard([this, id](const Result<>& written) {
        // The log holds the same, so a snapshot that finds no room is left out.
        if (!written && written.error().kind == Failure::no_space) {
          writing_snapshot_ = false;
          return;
        }
        if (!check(written)) return;
        logger_.info("Took a snapshot of the metadata up to offset {}", id.offset);
        writing_snapshot_ = false;
        log_->note_own_snapshot(id);
      }));
}

}  // namespace skidway::raft
