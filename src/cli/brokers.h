// A tool's view of a cluster: its brokers' addresses, connections to them, and where a topic's leaders are.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/command_config.h"
#include "cli/commands.h"
#include "linux/process.h"
#include "protocol/messages/metadata_response.h"
#include "rpc/client.h"

namespace skidway::cli {

// Its partitions are in the order of their numbers.
using Topic = protocol::MetadataResponse::MetadataResponseTopic;

constexpr Duration request_timeout = 30s;
constexpr Duration retry_delay = 100ms;

// The same request may well succeed a little later, with fresh metadata.
bool is_transient(protocol::ErrorCode code);
// "INVALID_CONFIG: what the broker said"
std::string explain(protocol::ErrorCode code, const std::optional<std::string>& message = {});
std::unexpected<Error> no_such_topic(const std::string& name);
Result<> check_partition(const Topic& topic, std::optional<int32_t> partition);

class Brokers {
 public:
  Brokers(runtime::Loop& loop, std::vector<Endpoint> bootstrap_servers);

  // Makes the first contact, or fails with `Failure::refused` within seconds. A handshake or a login that
  // is refused is `Failure::invalid`.
  runtime::Task<Result<>> connect();

  // These ask one broker after another until one answers. A topic's own error is left in it.
  runtime::Task<Result<std::vector<Topic>>> all_topics();
  runtime::Task<Result<std::vector<Topic>>> topics(std::vector<std::string> names) {
    return metadata(std::move(names), false);
  }
  runtime::Task<Result<Topic>> topic(std::string name, bool create = false);
  // Allows a few seconds for a topic that is just being created. Its own error is a failure.
  runtime::Task<Result<Topic>> existing_topic(std::string name, bool create = false);

  // All that the cluster has named.
  std::vector<NodeId> ids() const;
  // The broker that answered last.
  rpc::Client& any();
  // A connection for records, which may wait without holding up other requests. Null if it is not known.
  rpc::Client* broker(NodeId id);
  runtime::Loop& loop() { return loop_; }

 private:
  using Clients = std::map<Endpoint, rpc::Client>;

  runtime::Task<Result<std::vector<Topic>>> metadata(std::optional<std::vector<std::string>> names,
                                                     bool create);
  rpc::Client& client(Clients& clients, const Endpoint& endpoint);

  runtime::Loop& loop_;
  std::vector<Endpoint> candidates_;  // The first is the one to ask.
  std::map<NodeId, Endpoint> addresses_;
  Clients for_metadata_, for_records_;
};

// Connects, and runs the task that `work` makes of the `Brokers`.
template <class Work>
auto with_brokers(const ToolOptions& tool, Work work)
    -> decltype(work(std::declval<Brokers&>()).await_resume()) {
  linux::Process process(Severity::warning);
  SKIDWAY_TRY(apply_command_config(process.loop(), tool));
  Brokers brokers(process.loop(), tool.bootstrap_servers);
  SKIDWAY_TRY(process.finish(brokers.connect()));
  auto result = process.finish(work(brokers));
  if (!result && result.error().kind == Failure::refused) result.error().kind = Failure::closed;
  return result;
}

}  // namespace skidway::cli
