#include "log/checkpoints.h"

#include <nlohmann/json.hpp>

#include "log/journal.h"
#include "log/log.h"
#include "log/text_table.h"

namespace skidway::log {
namespace {

constexpr const char* start_offsets_file = "/log-start-offset-checkpoint";
constexpr const char* recovery_points_file = "/recovery-point-offset-checkpoint";
constexpr const char* high_watermarks_file = "/replication-offset-checkpoint";
constexpr const char* cleaner_file = "/cleaner-offset-checkpoint";
constexpr const char* clean_stop_file = "/.kafka_cleanshutdown";
constexpr const char* broker_epoch_file = "/.skidway_broker_epoch";

Result<Bytes> read_if_present(runtime::Disk& disk, const std::string& path) {
  return disk.exists(path) ? disk.read_file(path) : Bytes();
}

Result<> remove_durably(runtime::Disk& disk, const std::string& directory, const char* name) {
  if (!disk.exists(directory + name)) return {};
  SKIDWAY_TRY(disk.remove(directory + name));
  return disk.sync_directory(directory);
}

// Leaves a file alone that says the same already, so that an idle node does not keep its disk busy.
Result<> write_offsets(runtime::Disk& disk, const std::string& path, std::span<const LogOffsets> logs,
                       Offset LogOffsets::* field) {
  std::vector<std::string> rows;
  for (const LogOffsets& log : logs) {
    if (!(log.*field).known()) continue;
    rows.push_back(fmt::format("{} {} {}", log.partition.topic, log.partition.partition, log.*field));
  }
  const std::string text = format_text_table(rows);
  if (SKIDWAY_TRY(read_if_present(disk, path)).text() == text) return {};
  return disk.replace_file(path, as_bytes(text));
}

Result<std::map<TopicPartition, Offset>> read_offsets(runtime::Disk& disk, const std::string& path) {
  const Bytes contents = SKIDWAY_TRY(read_if_present(disk, path));
  std::map<TopicPartition, Offset> offsets;
  for (const TextRow& row : parse_text_table(contents.text(), 3).value_or(std::vector<TextRow>())) {
    const auto partition = parse_number<int32_t>(row[1]);
    const auto offset = parse_number<int64_t>(row[2]);
    if (partition && offset) offsets[{std::string(row[0]), *partition}] = Offset(*offset);
  }
  return offsets;
}

Result<> write_epoch(runtime::Disk& disk, const std::string& path, BrokerEpoch epoch) {
  const nlohmann::ordered_json json = {{"version", 0}, {"brokerEpoch", epoch.value}};
  return disk.replace_file(path, as_bytes(json.dump()));
}

Result<BrokerEpoch> read_epoch(runtime::Disk& disk, const std::string& path) {
  const Bytes contents = SKIDWAY_TRY(read_if_present(disk, path));
  const auto json = nlohmann::ordered_json::parse(contents.text(), nullptr, false);
  const auto epoch = json.find("brokerEpoch");
  return epoch != json.end() && epoch->is_number_integer() ? BrokerEpoch(epoch->get<int64_t>())
                                                           : BrokerEpoch();
}

}  // namespace

LogOffsets LogOffsets::of(const Log& log, Offset high_watermark) {
  return {log.partition(), log.hides_records() ? log.start_offset() : Offset(), log.recovery_point(),
          std::min(high_watermark, log.durable_offset()),
          log.marks().compacted > Offset(0) ? log.marks().compacted : Offset()};
}

Result<> write_checkpoints(runtime::Disk& disk, const std::string& path, std::span<const LogOffsets> logs) {
  SKIDWAY_TRY(write_offsets(disk, path + recovery_points_file, logs, &LogOffsets::recovery_point));
  return write_offsets(disk, path + high_watermarks_file, logs, &LogOffsets::high_watermark);
}

Result<> write_clean_stop(runtime::Disk& disk, const std::string& path, std::span<const LogOffsets> logs,
                          BrokerEpoch broker_epoch) {
  SKIDWAY_TRY(remove_journals(disk, path));
  SKIDWAY_TRY(write_checkpoints(disk, path, logs));
  SKIDWAY_TRY(write_offsets(disk, path + start_offsets_file, logs, &LogOffsets::start_offset));
  SKIDWAY_TRY(write_offsets(disk, path + cleaner_file, logs, &LogOffsets::compacted_offset));
  return write_epoch(disk, path + clean_stop_file, broker_epoch);
}

Result<> store_broker_epoch(runtime::Disk& disk, const std::string& path, BrokerEpoch broker_epoch) {
  return write_epoch(disk, path + broker_epoch_file, broker_epoch);
}

Result<Checkpoints> Checkpoints::read(runtime::Disk& disk, const std::string& path) {
  Checkpoints found;
  found.start_offsets = SKIDWAY_TRY(read_offsets(disk, path + start_offsets_file));
  found.compacted_offsets = SKIDWAY_TRY(read_offsets(disk, path + cleaner_file));
  found.recovery_points = SKIDWAY_TRY(read_offsets(disk, path + recovery_points_file));
  found.high_watermarks = SKIDWAY_TRY(read_offsets(disk, path + high_watermarks_file));
  found.stored_broker_epoch = SKIDWAY_TRY(read_epoch(disk, path + broker_epoch_file));
  if (disk.exists(path + clean_stop_file))
    found.clean_stop = SKIDWAY_TRY(read_epoch(disk, path + clean_stop_file));
  return found;
}

Result<> Checkpoints::forget_clean_stop(runtime::Disk& disk, const std::string& path) {
  return remove_durably(disk, path, clean_stop_file);
}

Result<> Checkpoints::forget_marks(runtime::Disk& disk, const std::string& path) {
  SKIDWAY_TRY(remove_durably(disk, path, start_offsets_file));
  return remove_durably(disk, path, cleaner_file);
}

Result<> Checkpoints::forget_broker_epoch(runtime::Disk& disk, const std::string& path) {
  return remove_durably(disk, path, broker_epoch_file);
}

}  // namespace skidway::log
