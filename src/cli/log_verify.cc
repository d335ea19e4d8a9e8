// `skidway log verify`: reads everything, writes nothing, and takes no lock.

#include <algorithm>
#include <map>

#include "cli/commands.h"
#include "cli/log_files.h"
#include "cli/output.h"
#include "linux/process.h"
#include "log/aborts.h"
#include "log/batch_header.h"
#include "log/checkpoints.h"
#include "log/index.h"
#include "log/journal.h"
#include "log/producer_state.h"
#include "raft/records.h"

namespace skidway::cli {
namespace {

using Kind = LogFile::Kind;
using protocol::BatchView;

constexpr std::string_view cache_remedy = "It is only a cache: delete it, and the next start rebuilds it";
constexpr std::string_view aborts_remedy =
    "Readers may be shown aborted records. skidway rebuilds an index of its own as it starts; Kafka does not";

// Follows a segment's batches through one of its indexes. A missing index has no entries.
template <class Entry>
class IndexCheck {
 public:
  static Result<IndexCheck> of(runtime::Disk& disk, const LogFile& segment, const char* extension) {
    IndexCheck check;
    check.path_ = std::filesystem::path(segment.path).replace_extension(extension);
    check.base_offset_ = segment.base_offset;
    if (!disk.exists(check.path_)) return check;
    const Bytes contents = SKIDWAY_TRY(disk.read_file(check.path_));
    check.entries_ = index_entries<Entry>(contents.span());
    check.ends_within_entry_ = contents.size() % Entry::encoded_size != 0;
    return check;
  }

  void pass(BatchView batch, uint64_t position) {
    while (fault_.empty() && next_ < entries_.size() && is_due(entries_[next_], batch, position)) {
      if (next_ > 0 && base_offset_ + entries_[next_ - 1].offset >= batch.base_offset() &&
          fits(entries_[next_], batch, position)) {
        --next_;
        fault_ = "an entry's offset is too large";
      } else if (next_ > 0 && !entries_[next_].follows(entries_[next_ - 1])) {
        fault_ = "an entry is out of order";
      } else if (!fits(entries_[next_], batch, position)) {
        fault_ = "an entry does not match the segment";
      } else {
        ++next_;
      }
    }
  }

  // Of a damaged segment, only the part before the damage can speak against its index.
  std::optional<Damage> finish(Offset end, bool segment_is_whole) const {
    std::string_view fault = fault_;
    size_t entry = next_;
    if (fault.empty() && segment_is_whole) {
      if (entry > 0 && base_offset_ + entries_[entry - 1].offset >= end) --entry;
      if (ends_within_entry_) fault = "the file ends within an entry";
      if (entry < entries_.size()) fault = "an entry points beyond the segment's last batch";
    }
    if (fault.empty()) return std::nullopt;
    return Damage{path_, entry * Entry::encoded_size, fmt::format("{}. {}", fault, cache_remedy)};
  }

 private:
  bool is_due(log::OffsetEntry entry, BatchView /*batch*/, uint64_t position) const {
    return entry.position <= position;
  }
  bool is_due(log::TimeEntry entry, BatchView batch, uint64_t /*position*/) const {
    return base_offset_ + entry.offset <= batch.last_offset();
  }
  // Kafka's entry may name a later batch of the same write.
  bool fits(log::OffsetEntry entry, BatchView batch, uint64_t position) const {
    return entry.position == position && base_offset_ + entry.offset >= batch.base_offset();
  }
  bool fits(log::TimeEntry entry, BatchView batch, uint64_t /*position*/) const {
    return entry.timestamp_ms == batch.max_timestamp_ms();
  }

  std::string path_;
  Offset base_offset_;
  std::vector<Entry> entries_;
  bool ends_within_entry_ = false;
  size_t next_ = 0;
  std::string_view fault_;
};

// Where each producer's open transaction has its first record, as far as the log has been followed.
using OpenTransactions = std::map<ProducerId, Offset>;

// Follows a segment's markers through its .txnindex. Compaction and retention may have taken a transaction's
// first records, or all of them: an entry is due only where one is left.
class TransactionIndexCheck {
 public:
  static Result<TransactionIndexCheck> of(runtime::Disk& disk, const LogFile& segment, bool may_lag) {
    TransactionIndexCheck check;
    check.may_lag_ = may_lag;
    check.path_ = std::filesystem::path(segment.path).replace_extension(".txnindex");
    if (!disk.exists(check.path_)) return check;
    const Bytes contents = SKIDWAY_TRY(disk.read_file(check.path_));
    log::Aborts aborts;
    check.is_well_formed_ = aborts.add_file(contents.span(), segment.base_offset, Offset(INT64_MAX));
    const log::Aborts::Span entries = aborts.between(segment.base_offset);
    check.entries_.assign(entries.begin(), entries.end());
    return check;
  }

  void pass(BatchView batch, OpenTransactions& open) {
    if (!batch.is_transactional()) return;
    if (!batch.is_control()) {
      if (batch.record_count() > 0) open.try_emplace(batch.producer_id(), batch.base_offset());
      return;
    }
    const auto begun = open.extract(batch.producer_id());
    if (!fault_.empty()) return;
    const Offset marker = batch.base_offset();
    const auto outcome = log::BatchHeader::parse(batch.bytes()).value_or(log::BatchHeader()).marker;
    const bool is_abort = outcome && !outcome->commit;
    if (next_ < entries_.size() && entries_[next_].marker_offset <= marker) {
      const log::AbortedTransaction& entry = entries_[next_];
      const bool fits = entry.marker_offset == marker && entry.producer == batch.producer_id() &&
                        (is_abort || batch.record_count() == 0) && entry.last_stable_offset <= marker + 1 &&
                        (begun.empty() || entry.first_offset <= begun.mapped());
      if (fits) {
        ++next_;
      } else {
        fault_ = "an entry does not match the segment";
      }
    } else if (is_abort && !begun.empty() && !(may_lag_ && next_ == entries_.size())) {
      fault_ = fmt::format("there is no entry for the transaction that is aborted at offset {}", marker);
    }
  }

  std::optional<Damage> finish(bool segment_is_whole) const {
    std::string fault = fault_;
    if (next_ == entries_.size() && !is_well_formed_) fault = "this is not an entry";
    if (fault.empty() && segment_is_whole && next_ < entries_.size()) fault = "an entry has no marker";
    if (fault.empty()) return std::nullopt;
    return Damage{path_, next_ * log::AbortedTransaction::encoded_size,
                  fmt::format("{}. {}", fault, aborts_remedy)};
  }

 private:
  std::string path_;
  std::vector<log::AbortedTransaction> entries_;
  bool is_well_formed_ = true;
  bool may_lag_ = false;  // Its last entries may be still to come.
  size_t next_ = 0;
  std::string fault_;
};

class Verification {
 public:
  Verification(runtime::Disk& disk, const LogOptions& options) : disk_(disk), options_(options) {}

  Result<> run() {
    const LogFiles found = SKIDWAY_TRY(LogFiles::at(disk_, options_.path));
    if (found.directory) SKIDWAY_TRY(read_directory(*found.directory));
    for (const LogFolder& folder : found.folders) {
      SKIDWAY_TRY(found.is_one_file ? check_alone(folder.files.front()) : check_folder(folder));
    }
    SKIDWAY_TRY(print(summary(found)));
    if (damaged_ == 0) return {};
    return fail(Failure::corrupt, "{} damaged", counted(damaged_, "file is", "files are"));
  }

 private:
  // How far a log has been followed.
  struct LogEnd {
    Offset offset{0};
    LeaderEpoch epoch;
    // Where the records stop, unless damage hides that.
    std::optional<Damage> place;
  };

  Result<> read_directory(const std::string& directory) {
    const log::Checkpoints checkpoints = SKIDWAY_TRY(log::Checkpoints::read(disk_, directory));
    running_or_crashed_ = !checkpoints.clean_stop;
    // After a crash they may be older than a truncation.
    if (checkpoints.clean_stop) {
      for (const auto& [partition, offset] : checkpoints.recovery_points)
        synced_[partition.to_string()] = offset;
    }
    const std::string journals = log::journal_folder(directory);
    journal_holds_records_ = disk_.exists(journals) && !SKIDWAY_TRY(disk_.list(journals)).empty();
    return {};
  }

  Result<> check_alone(const LogFile& file) {
    LogEnd end;
    if (file.kind != Kind::offset_index && file.kind != Kind::time_index &&
        file.kind != Kind::transaction_index)
      return check_file(file, end);
    return check_file(*LogFile::named(std::filesystem::path(file.path).replace_extension(".log")), end);
  }

  Result<> check_folder(const LogFolder& folder) {
    LogEnd end;
    open_.clear();
    for (const LogFile& file : folder.files) {
      // A sector that cannot be read is damage too, and no reason to leave the other files unchecked.
      const Result<> checked = check_file(file, end);
      if (!checked && checked.error().kind == Failure::closed) return checked;
      if (!checked) SKIDWAY_TRY(report({file.path, position_, checked.error().message}));
    }
    const auto synced = synced_.find(folder.name);
    if (!end.place || synced == synced_.end() || end.offset >= synced->second) return {};
    end.place->reason =
        fmt::format("the records end at offset {}, although the log was synced up to offset {}", end.offset,
                    synced->second);
    return report(*end.place);
  }

  Result<> check_file(const LogFile& file, LogEnd& end) {
    position_ = 0;
    if (file.kind == Kind::segment) return check_segment(file, end);
    if (file.kind == Kind::metadata_snapshot) return check_metadata_snapshot(file);
    if (file.kind != Kind::producer_snapshot) return {};
    if (log::ProducerState::decode(SKIDWAY_TRY(disk_.read_file(file.path)).span(), Offset())) return {};
    return report(
        {file.path, 0, "it does not match its checksum. A start passes over it, and reads the batches"});
  }

  Result<> check_segment(const LogFile& file, LogEnd& end) {
    end.place.reset();
    log::BatchReader batches = SKIDWAY_TRY(file.read_batches(disk_));
    auto offsets = SKIDWAY_TRY(IndexCheck<log::OffsetEntry>::of(disk_, file, ".index"));
    auto times = SKIDWAY_TRY(IndexCheck<log::TimeEntry>::of(disk_, file, ".timeindex"));
    auto aborts = SKIDWAY_TRY(TransactionIndexCheck::of(disk_, file, running_or_crashed_));
    ++segments_;
    std::string_view fault;
    while (const std::optional<BatchView> batch = SKIDWAY_TRY(batches.next())) {
      // No checksum covers it.
      if (batch->leader_epoch() < end.epoch) {
        fault = "a batch's leader epoch is lower than the one before";
        break;
      }
      offsets.pass(*batch, position_);
      times.pass(*batch, position_);
      aborts.pass(*batch, open_);
      end = {batch->end_offset(), batch->leader_epoch()};
      count(*batch);
    }
    if (fault.empty()) fault = batches.damage();
    if (fault.empty()) {
      end.offset = std::max(end.offset, file.base_offset);
      end.place = Damage{file.path, position_};
    } else {
      // What was read last may be the damaged part, and must not condemn the next segment.
      end = {};
      open_.clear();
      SKIDWAY_TRY(report({file.path, position_, std::string(fault)}));
    }
    for (const auto& damage : {offsets.finish(end.offset, fault.empty()),
                               times.finish(end.offset, fault.empty()), aborts.finish(fault.empty())}) {
      if (damage) SKIDWAY_TRY(report(*damage));
    }
    return {};
  }

  Result<> check_metadata_snapshot(const LogFile& file) {
    log::BatchReader batches = SKIDWAY_TRY(file.read_batches(disk_));
    while (const std::optional<BatchView> batch = SKIDWAY_TRY(batches.next())) count(*batch);
    if (!batches.damage().empty()) return report({file.path, position_, std::string(batches.damage())});
    const auto contents = raft::decode_snapshot(SKIDWAY_TRY(disk_.read_file(file.path)));
    return contents ? Result<>() : report({file.path, position_, contents.error().message});
  }

  void count(BatchView batch) {
    position_ += batch.size();
    bytes_ += batch.size();
    ++batches_;
    records_ += batch.record_count();
  }

  Result<> report(const Damage& damage) {
    ++damaged_;
    if (!options_.json) return print(escape_control_characters(damage.to_string()) + "\n");
    const Json json =
        Json::object({{"file", damage.path}, {"position", damage.position}, {"reason", damage.reason}});
    return print(Json::object({{"damage", json}}).line());
  }

  std::string summary(const LogFiles& found) const {
    if (options_.json) {
      const Json json = Json::object({{"segments", segments_},
                                      {"batches", batches_},
                                      {"records", records_},
                                      {"bytes", bytes_},
                                      {"damaged_files", damaged_},
                                      {"journal_holds_records", journal_holds_records_}});
      return Json::object({{"summary", json}}).line();
    }
    std::string text =
        fmt::format("Checked {}: {} with {} in {} are sound{}.\n", counted(segments_, "segment", "segments"),
                    counted(batches_, "batch", "batches"), counted(records_, "record", "records"),
                    counted(static_cast<int64_t>(bytes_), "byte", "bytes"),
                    damaged_ == 0 ? ", and nothing is damaged" : "");
    if (journal_holds_records_) {
      text += fmt::format(
          "The journal still holds records: the node is running, or did not stop cleanly, so logs may have "
          "unfinished ends. A start mends those, and so does `skidway log recover {}`.\n",
          escape_control_characters(*found.directory));
    }
    return text;
  }

  runtime::Disk& disk_;
  const LogOptions& options_;
  std::map<std::string, Offset> synced_;  // By the folder's name.
  OpenTransactions open_;
  bool running_or_crashed_ = false;
  bool journal_holds_records_ = false;
  uint64_t position_ = 0;  // In the file that is being checked.
  uint64_t bytes_ = 0;
  int64_t segments_ = 0, batches_ = 0, records_ = 0, damaged_ = 0;
};

}  // namespace

Result<> verify_logs(const LogOptions& options) {
  linux::Process process;
  return Verification(process.loop().disk(), options).run();
}

}  // namespace skidway::cli
