#include "metadata/loader.h"

#include "metadata/replay.h"
#include "metadata/snapshot.h"

namespace skidway::metadata {

void Loader::on_snapshot(const raft::Snapshot& snapshot) {
  // The zero checkpoint may hold bootstrap records, which count only once a controller has written them.
  if (failed_ || snapshot.end_offset <= Offset(0)) return;
  current_ = {};
  before_transaction_.reset();
  for (const Bytes& value : snapshot.records) {
    if (const Result<> applied = apply(value); !applied) {
      return give_up("snapshot that ends", snapshot.end_offset, applied.error());
    }
  }
  current_.image.offset = snapshot.end_offset - 1;
  current_.delta = {.everything = true};
  for (const auto& [id, name] : published_->topic_names) {
    if (current_.image.topic(id) == nullptr) current_.delta.removed_topics.push_back({name, id});
  }
}

void Loader::on_commit(const raft::CommittedBatch& batch) {
  if (failed_) return;
  Offset offset = batch.base_offset;
  for (const Bytes& value : batch.records) {
    if (const Result<> applied = apply(value); !applied) return give_up("log", offset, applied.error());
    current_.image.offset = std::exchange(offset, offset + 1);
  }
  current_.image.offset = batch.end_offset - 1;
}

Result<> Loader::apply(const Bytes& value) {
  const Record record = SKIDWAY_TRY(decode_record(value));
  const bool aborts = std::holds_alternative<protocol::AbortTransactionRecord>(record);
  if (std::holds_alternative<protocol::BeginTransactionRecord>(record)) {
    if (in_transaction()) return fail(Failure::corrupt, "a transaction begins within another");
    before_transaction_ = current_;
  } else if (aborts || std::holds_alternative<protocol::EndTransactionRecord>(record)) {
    if (!in_transaction()) return fail(Failure::corrupt, "a transaction ends that never began");
    if (aborts) current_ = std::move(*before_transaction_);
    before_transaction_.reset();
  }
  auto& foreign = current_.image.foreign_records;
  if (is_foreign(value, record)) foreign[foreign.size()] = Bytes::copy_of(value.span());
  return replay(record, current_.image, current_.delta);
}

Loader::Capture Loader::capture() const {
  if (failed_ || in_transaction() || current_.image.metadata_version() == 0) return nullptr;
  return [image = current_.image] { return snapshot_records(image); };
}

void Loader::on_caught_up() {
  // What came just before an open transaction is published with its end, which is never far behind.
  if (failed_ || in_transaction() || current_.image.metadata_version() == 0) return;
  if (current_.image.offset == published_->offset) return;
  published_ = std::make_shared<const Image>(current_.image);
  const Delta delta = std::exchange(current_.delta, Delta{});
  for (Subscriber& subscriber : subscribers_) subscriber(published_, delta);
}

void Loader::give_up(std::string_view place, Offset offset, const Error& error) {
  failed_ = true;
  const std::string_view remedy = error.kind == Failure::unsupported
                                      ? "The cluster is newer than this build: upgrade skidway."
                                      : "Inspect it with Kafka's DumpLogSegments; nothing has been deleted.";
  on_failure_({error.kind, fmt::format("cannot apply the metadata {} at offset {}: {}. {}", place, offset,
                                       error.message, remedy)});
}

}  // namespace skidway::metadata
