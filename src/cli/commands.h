// The commands, and their options as plain values. A command prints its results and returns its failure.
// The tools, which talk to a cluster, fail with `Failure::refused` if they reach no broker at all.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/endpoint.h"
#include "base/result.h"
#include "node/storage.h"

namespace skidway::cli {

struct ServeOptions {
  std::optional<std::string> file;
  std::vector<std::string> overrides;
};
Result<> serve_from_file(const ServeOptions& options);

struct FormatOptions {
  std::string file;
  node::FormatOptions storage;
  bool json = false;
};
Result<> format_storage(const FormatOptions& options);

struct LogOptions {
  std::string path;
  bool no_records = false;
  bool metadata_decoder = false;
  bool offsets_decoder = false;
  bool transaction_decoder = false;
  bool json = false;
};
Result<> dump_logs(const LogOptions& options);
Result<> verify_logs(const LogOptions& options);
Result<> recover_logs(const LogOptions& options);

struct DevOptions {
  int nodes = 3;
  int port = 9092;
  std::string data_dir = "skidway-dev-data";
  bool json = false;
};
Result<> run_dev_cluster(const DevOptions& options);

struct ToolOptions {
  std::vector<Endpoint> bootstrap_servers;
  std::string topic;
  bool json = false;
  bool yes = false;
  std::optional<std::string> command_config;
};

struct TopicOptions {
  std::optional<int32_t> partitions;
  std::optional<int16_t> replication_factor;
  std::vector<std::string> configs;
  bool if_not_exists = false;
  bool if_exists = false;
  bool exclude_internal = false;
};
Result<> create_topic(const ToolOptions& tool, const TopicOptions& options);
Result<> list_topics(const ToolOptions& tool, const TopicOptions& options);
// Without a topic, all of them.
Result<> describe_topics(const ToolOptions& tool, const TopicOptions& options);
Result<> delete_topic(const ToolOptions& tool, const TopicOptions& options);

struct GroupOptions {
  std::string group;
  std::vector<std::string> states, types;
  // For a reset: where, and to what. With no other target it is to the end.
  std::vector<std::string> topics;
  bool all_topics = false;
  bool to_earliest = false;
  std::optional<int64_t> to_offset, shift_by;
  std::optional<std::string> to_datetime;
  bool execute = false;
};
Result<> list_groups(const ToolOptions& tool, const GroupOptions& options);
Result<> show_group(const ToolOptions& tool, const GroupOptions& options);
Result<> reset_group_offsets(const ToolOptions& tool, const GroupOptions& options);
Result<> delete_group(const ToolOptions& tool, const GroupOptions& options);

struct TxnOptions {
  // For a list.
  std::vector<std::string> states;
  int64_t duration_ms = -1;
  std::optional<std::string> pattern;
  // A transaction is named by its id, or else by its place in the tool's topic.
  std::optional<std::string> id;
  std::optional<int32_t> partition;
  int64_t start_offset = -1;
};
Result<> list_transactions(const ToolOptions& tool, const TxnOptions& options);
// With neither an id nor a topic, the open transactions of all topics.
Result<> show_transactions(const ToolOptions& tool, const TxnOptions& options);
Result<> abort_transaction(const ToolOptions& tool, const TxnOptions& options);

struct ProduceOptions {
  std::optional<std::string> key_separator;
  std::optional<int32_t> partition;
  std::string compression = "none";
  int32_t timeout_ms = 120'000;
};
Result<> produce(const ToolOptions& tool, const ProduceOptions& options);

struct ConsumeOptions {
  std::optional<std::string> key_separator;
  std::optional<int32_t> partition;
  bool from_beginning = false;
  std::optional<int64_t> offset;
  std::optional<int64_t> max_messages;
  std::optional<int32_t> timeout_ms;
  std::string isolation_level = "read_uncommitted";
};
Result<> consume(const ToolOptions& tool, const ConsumeOptions& options);

}  // namespace skidway::cli
