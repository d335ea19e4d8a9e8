// Logs of keyed records, and their compaction.
#pragma once

#include "log/cleanup.h"
#include "log/compaction.h"
#include "log/verification.h"
#include "node.h"

namespace skidway::log {

struct Entry {
  std::string key;
  std::optional<std::string> value;
  int64_t timestamp_ms = 1000;

  bool operator==(const Entry&) const = default;
  friend std::ostream& operator<<(std::ostream& out, const Entry& entry) {
    return out << entry.key << '=' << entry.value.value_or("nothing") << '@' << entry.timestamp_ms;
  }
};
using Entries = std::map<int64_t, Entry>;

inline Bytes batch_of(const std::vector<Entry>& entries, protocol::BatchOptions options = {},
                      protocol::Compression codec = protocol::Compression::none) {
  protocol::BatchBuilder builder(options);
  for (const auto& [key, value, timestamp_ms] : entries) {
    const protocol::RecordHeader headers[] = {{"of", as_bytes(key)}};
    builder.add(timestamp_ms, as_bytes(key), value ? std::optional(as_bytes(*value)) : std::nullopt, headers);
  }
  protocol::Compressor compressor;
  return builder.finish(codec, compressor);
}

// As a consumer reads it: from the start to the end, or up to damage.
inline Entries entries_of(Log& log, size_t max_bytes = 1 << 20) {
  Entries entries;
  protocol::Decompressor decompressor;
  for (Offset next = log.start_offset(); next < log.end_offset();) {
    Result<Records> records = log.read(next, max_bytes, log.end_offset(), true);
    if (!records || (records->cold && drop_damaged(*records) && records->batches.empty())) break;
    SKIDWAY_CHECK(!records->batches.empty(), "a reader gets to the end");
    const Bytes bytes = records->batches.gather().value();
    protocol::BatchSplitter batches(bytes.span());
    while (const auto batch = batches.next()) {
      EXPECT_TRUE(batch->crc_matches());
      const std::vector<protocol::Record> in_batch = protocol::read_records(*batch, decompressor).value();
      for (const protocol::Record& record : in_batch) {
        if (record.offset < next) continue;
        EXPECT_EQ(as_text(record.headers().at(0).value.value()), as_text(*record.key));
        entries[record.offset.value] = {
            std::string(as_text(*record.key)),
            record.value ? std::optional<std::string>(as_text(*record.value)) : std::nullopt,
            record.timestamp_ms};
      }
      next = batch->end_offset();
    }
  }
  return entries;
}

inline runtime::Task<Result<CompactionReport>> survey_and_compact(Log* log, CompactionOptions options) {
  const runtime::Future<> surveyed;
  log->survey(surveyed.callback());
  co_await surveyed;
  options.end = std::min(options.end, log->archive_end());
  std::unique_ptr<Chore> chore = options.end > log->start_offset() ? log->begin_chore(options.end) : nullptr;
  if (!chore) co_return fail(Failure::closed, "there is nothing to do now");
  co_return co_await compact(std::move(chore), options);
}

}  // namespace skidway::log
