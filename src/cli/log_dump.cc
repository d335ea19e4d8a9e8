// `skidway log dump`: every file, batch, record and index entry on a line of its own.

#include "cli/commands.h"
#include "cli/log_files.h"
#include "cli/record_json.h"
#include "linux/process.h"
#include "log/aborts.h"
#include "log/index.h"
#include "metadata/topic_name.h"
#include "raft/files.h"

namespace skidway::cli {
namespace {

using Kind = LogFile::Kind;

constexpr size_t printed_at_once = 64 << 10;

bool is_folder_of(const LogFolder& folder, std::string_view topic) {
  return folder.name.substr(0, folder.name.rfind('-')) == topic;
}

class Dump {
 public:
  Dump(runtime::Disk& disk, const LogOptions& options) : disk_(disk), options_(options) {}

  Result<> run() {
    const LogFiles found = SKIDWAY_TRY(LogFiles::at(disk_, options_.path));
    for (const LogFolder& folder : found.folders) {
      for (const LogFile& file : folder.files) {
        const bool has_batches = file.kind == Kind::segment || file.kind == Kind::metadata_snapshot;
        if (!has_batches && !found.is_one_file) continue;
        SKIDWAY_TRY(has_batches ? dump_batches(file, format_of(folder, file)) : dump_cache(file));
        SKIDWAY_TRY(flush());
      }
    }
    if (damaged_ == 0) return {};
    return fail(Failure::corrupt, "the dump is incomplete: it met damage in {}",
                counted(damaged_, "place", "places"));
  }

 private:
  RecordFormat format_of(const LogFolder& folder, const LogFile& file) const {
    if (options_.offsets_decoder) return RecordFormat::group;
    if (options_.transaction_decoder) return RecordFormat::transaction;
    if (options_.metadata_decoder || file.kind == Kind::metadata_snapshot ||
        is_folder_of(folder, raft::metadata_topic)) {
      return RecordFormat::metadata;
    }
    if (is_folder_of(folder, metadata::transactions_topic)) return RecordFormat::transaction;
    return is_folder_of(folder, metadata::offsets_topic) ? RecordFormat::group : RecordFormat::user;
  }

  Result<> dump_batches(const LogFile& file, RecordFormat format) {
    log::BatchReader batches = SKIDWAY_TRY(file.read_batches(disk_));
    SKIDWAY_TRY(show("file", Json::object({{"path", file.path}})));
    uint64_t position = 0;
    while (const std::optional<protocol::BatchView> batch = SKIDWAY_TRY(batches.next())) {
      SKIDWAY_TRY(show("batch", batch_json(*batch, position)));
      if (!options_.no_records) {
        const auto records = protocol::read_records(*batch, decompressor_);
        SKIDWAY_TRY(records ? dump_records(*records, batch->is_control() ? RecordFormat::control : format)
                            : report({file.path, position, records.error().message}));
      }
      position += batch->size();
    }
    return batches.damage().empty() ? Result<>()
                                    : report({file.path, position, std::string(batches.damage())});
  }

  static Json batch_json(protocol::BatchView batch, uint64_t position) {
    Json json = Json::object({{"base_offset", batch.base_offset().value},
                              {"last_offset", batch.last_offset().value},
                              {"records", batch.record_count()},
                              {"position", position},
                              {"size", batch.size()},
                              {"leader_epoch", batch.leader_epoch().value},
                              {"compression", protocol::compression_name(batch.compression())},
                              {"max_timestamp", batch.max_timestamp_ms()}});
    if (batch.has_log_append_time()) json.set("log_append_time", true);
    if (batch.has_delete_horizon()) json.set("delete_horizon", batch.base_timestamp_ms());
    if (batch.producer_id().known()) {
      json.set("producer_id", batch.producer_id().value);
      json.set("producer_epoch", batch.producer_epoch());
      json.set("base_sequence", batch.base_sequence());
    }
    if (batch.is_transactional()) json.set("transactional", true);
    if (batch.is_control()) json.set("control", true);
    return json;
  }

  Result<> dump_records(const std::vector<protocol::Record>& records, RecordFormat format) {
    for (const protocol::Record& record : records) {
      Json json = Json::object();
      add_record(json, record, format);
      SKIDWAY_TRY(show("record", json));
    }
    return {};
  }

  Result<> dump_cache(const LogFile& file) {
    if (file.kind == Kind::producer_snapshot) {
      return fail(Failure::unsupported,
                  "{} is a cache of what the batches say of their producers: dump its folder", file.path);
    }
    SKIDWAY_TRY(show("file", Json::object({{"path", file.path}})));
    const Bytes contents = SKIDWAY_TRY(disk_.read_file(file.path));
    if (file.kind == Kind::transaction_index) return dump_aborts(file, contents.span());
    if (file.kind == Kind::offset_index) {
      for (const auto [offset, position] : index_entries<log::OffsetEntry>(contents.span())) {
        SKIDWAY_TRY(show(
            "entry", Json::object({{"offset", file.base_offset.value + offset}, {"position", position}})));
      }
    } else {
      for (const auto [timestamp, offset] : index_entries<log::TimeEntry>(contents.span())) {
        SKIDWAY_TRY(show(
            "entry", Json::object({{"timestamp", timestamp}, {"offset", file.base_offset.value + offset}})));
      }
    }
    return {};
  }

  Result<> dump_aborts(const LogFile& file, ByteSpan contents) {
    log::Aborts aborts;
    const bool is_sound = aborts.add_file(contents, file.base_offset, file.next_base_offset);
    const log::Aborts::Span entries = aborts.between(file.base_offset);
    for (const log::AbortedTransaction& entry : entries) {
      SKIDWAY_TRY(show("entry", Json::object({{"producer_id", entry.producer.value},
                                              {"first_offset", entry.first_offset.value},
                                              {"last_offset", entry.marker_offset.value},
                                              {"last_stable_offset", entry.last_stable_offset.value}})));
    }
    if (is_sound) return {};
    return report(
        {file.path, entries.size() * log::AbortedTransaction::encoded_size, "this is not an entry"});
  }

  Result<> show(std::string_view what, const Json& json) {
    const std::string_view indent = what == "file" ? "" : what == "record" ? "    " : "  ";
    text_ += options_.json ? Json::object({{what, json}}).line()
                           : fmt::format("{}{} {}\n", indent, what, json.as_pairs());
    return text_.size() < printed_at_once ? Result<>() : flush();
  }

  Result<> flush() { return print(std::exchange(text_, {})); }

  Result<> report(const Damage& damage) {
    ++damaged_;
    SKIDWAY_TRY(flush());
    print_error(damage.to_string(), options_.json);
    return {};
  }

  runtime::Disk& disk_;
  const LogOptions& options_;
  protocol::Decompressor decompressor_;
  std::string text_;
  int64_t damaged_ = 0;
};

}  // namespace

Result<> dump_logs(const LogOptions& options) {
  linux::Process process;
  const Result<> outcome = Dump(process.loop().disk(), options).run();
  return !outcome && outcome.error().kind == Failure::closed ? Result<>() : outcome;
}

}  // namespace skidway::cli
