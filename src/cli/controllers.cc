#include "cli/controllers.h"

#include <algorithm>

#include "cli/brokers.h"
#include "cli/confirm.h"
#include "cli/output.h"
#include "metadata/features.h"
#include "protocol/messages/add_raft_voter_request.h"
#include "protocol/messages/describe_quorum_request.h"
#include "protocol/messages/remove_raft_voter_request.h"
#include "protocol/messages/unregister_controller_request.h"
#include "protocol/messages/update_features_request.h"
#include "raft/files.h"

namespace skidway::cli {
namespace {

using protocol::DescribeQuorumResponse;
using protocol::ErrorCode;
using runtime::Task;
using Replica = DescribeQuorumResponse::ReplicaState;

// For an election, or for a controller that has just been started.
constexpr Duration patience = 10s;
// Longer than an idle fetch waits, at Kafka's leader too.
constexpr int64_t silence_ms = 2000;

struct QuorumView {
  const Replica* voter(NodeId id) const {
    const auto found = std::ranges::find(state.current_voters, id, &Replica::replica_id);
    return found == state.current_voters.end() ? nullptr : &*found;
  }
  bool is_up(const Replica& replica) const {
    const Replica* leader = voter(state.leader_id);
    return leader != nullptr && replica.last_fetch_timestamp >= leader->last_fetch_timestamp - silence_ms;
  }
  // A directory that was wiped is still listed for a while, so this is the one that fetched last.
  const Replica* live_observer(NodeId id) const {
    const Replica* latest = nullptr;
    for (const Replica& replica : state.observers) {
      if (replica.replica_id != id || !is_up(replica)) continue;
      if (latest == nullptr || replica.last_fetch_timestamp > latest->last_fetch_timestamp) latest = &replica;
    }
    return latest;
  }
  std::vector<DescribeQuorumResponse::Listener> listeners(NodeId id) const {
    const auto found = std::ranges::find(nodes, id, &DescribeQuorumResponse::Node::node_id);
    return found == nodes.end() ? std::vector<DescribeQuorumResponse::Listener>() : found->listeners;
  }
  std::vector<NodeId> voter_ids() const {
    std::vector<NodeId> ids;
    for (const Replica& replica : state.current_voters) ids.push_back(replica.replica_id);
    std::ranges::sort(ids);
    return ids;
  }
  bool is_static() const { return state.current_voters.at(0).replica_directory_id.is_zero(); }

  DescribeQuorumResponse::PartitionData state;
  std::vector<DescribeQuorumResponse::Node> nodes;
};

Task<Result<QuorumView>> view_quorum(Brokers& brokers) {
  const protocol::DescribeQuorumRequest request{{{std::string(raft::metadata_topic), {{0}}}}};
  const Instant deadline = brokers.loop().now() + patience;
  while (true) {
    const auto answer = co_await brokers.any().call(request, patience);
    if (answer && answer->topics.size() == 1 && answer->topics[0].partitions.size() == 1) {
      QuorumView view{answer->topics[0].partitions[0], answer->nodes};
      // A leader that is not among the voters is about to resign.
      if (view.state.error_code == ErrorCode::none && view.voter(view.state.leader_id) != nullptr)
        co_return view;
    }
    if (brokers.loop().now() >= deadline) {
      co_return fail(
          Failure::timed_out,
          "the quorum has no leader{}: start a majority of the controllers. If they are gone for good, "
          "see `skidway cluster recover --help`",
          answer ? "" : fmt::format(" ({})", answer.error().message));
    }
    co_await runtime::sleep(brokers.loop(), retry_delay);
  }
}

std::unexpected<Error> static_quorum() {
  return fail(Failure::unsupported,
              "the voters are fixed by controller.quorum.voters: run `skidway cluster make-dynamic` first");
}

template <class Response>
Result<> outcome_of(const Result<Response>& answer) {
  if (!answer) return std::unexpected(answer.error());
  if (answer->error_code == ErrorCode::none) return {};
  return fail(is_transient(answer->error_code) ? Failure::timed_out : Failure::other, "{}",
              explain(answer->error_code, answer->error_message));
}

Task<Result<>> report_voters(Brokers& brokers, bool json, bool changed, std::string sentence) {
  const Result<QuorumView> view = co_await view_quorum(brokers);
  if (!view) co_return std::unexpected(view.error());
  const std::vector<NodeId> voters = view->voter_ids();
  if (json) co_return print(Json::object({{"changed", changed}, {"voters", ids_as_json(voters)}}).line());
  co_return print(fmt::format("{} The voters are {}.{}\n", sentence, ids_as_text(voters),
                              voters.size() == 2 ? " Both must be up: add a third." : ""));
}

// `Failure::not_found` may pass by itself.
Result<protocol::AddRaftVoterRequest> addition_of(const QuorumView& view, const ControllerOptions& options) {
  const NodeId id(options.id);
  const Replica* observer = view.live_observer(id);
  if (observer == nullptr) {
    return fail(Failure::not_found,
                "no node {0} follows the quorum: start it with node.id={0}, the controller role and "
                "controller.quorum.bootstrap.servers",
                id);
  }
  protocol::AddRaftVoterRequest request{std::nullopt, static_cast<int32_t>(to_millis(patience)), id,
                                        observer->replica_directory_id};
  if (options.address) {
    const Result<Endpoint> address = Endpoint::parse(*options.address);
    if (!address) return fail(Failure::invalid, "--address: {}", address.error().message);
    request.listeners = {{view.listeners(view.state.leader_id).at(0).name, address->host, address->port}};
    return request;
  }
  for (const auto& [name, host, port] : view.listeners(id)) request.listeners.push_back({name, host, port});
  if (!request.listeners.empty()) return request;
  return fail(
      Failure::not_found,
      "node {} has not told the leader of a controller listener. If it is only a broker, add controller to "
      "its process.roles; if either of them is Kafka, give that listener with --address host:port",
      id);
}

Task<Result<>> add(Brokers& brokers, ToolOptions tool, ControllerOptions options) {
  const NodeId id(options.id);
  const Instant deadline = brokers.loop().now() + patience;
  for (bool asked = false;;) {
    const Result<QuorumView> view = co_await view_quorum(brokers);
    if (!view) co_return std::unexpected(view.error());
    if (view->is_static()) co_return static_quorum();
    if (const Replica* voter = view->voter(id)) {
      const Replica* twin = view->live_observer(id);
      if (!view->is_up(*voter) && twin != nullptr &&
          twin->replica_directory_id != voter->replica_directory_id) {
        co_return fail(Failure::in_use,
                       "the voter {0} is another directory than the one that node {0} runs with. Run "
                       "`skidway cluster remove-controller {0}` first",
                       id);
      }
      const std::string sentence = fmt::format("Controller {} is a voter {}.", id, asked ? "now" : "already");
      co_return co_await report_voters(brokers, tool.json, asked, sentence);
    }
    const Result<protocol::AddRaftVoterRequest> request = addition_of(*view, options);
    Result<> outcome = request ? Result<>() : std::unexpected(request.error());
    if (request) {
      asked = true;
      outcome = outcome_of(co_await brokers.any().call(*request, request_timeout));
    }
    if (outcome) continue;
    const bool passing =
        outcome.error().kind == Failure::not_found || outcome.error().kind == Failure::timed_out;
    if (!passing || brokers.loop().now() >= deadline)
      co_return fail(outcome.error().kind, "cannot add controller {}: {}", id, outcome.error().message);
    co_await runtime::sleep(brokers.loop(), retry_delay);
  }
}

// Kafka's leader would do it, and then stop.
Result<> check_removal(const QuorumView& view, NodeId id) {
  if (view.is_static()) return static_quorum();
  if (view.voter(id) == nullptr)
    return fail(Failure::not_found, "controller {} is not a voter: those are {}", id,
                ids_as_text(view.voter_ids()));
  const size_t left = view.state.current_voters.size() - 1;
  if (left == 0) return fail(Failure::invalid, "controller {} is the last voter: add another first", id);
  std::vector<NodeId> down;
  for (const Replica& voter : view.state.current_voters) {
    if (voter.replica_id != id && !view.is_up(voter)) down.push_back(voter.replica_id);
  }
  if (left - down.size() > left / 2) return {};
  return fail(
      Failure::in_use,
      "without controller {} the quorum would stop: it would need {} of its {} voters, and these are down: "
      "{}. Start or remove them first",
      id, left / 2 + 1, left, ids_as_text(down));
}

Task<Result<QuorumView>> view_for_removal(Brokers& brokers, NodeId id) {
  Result<QuorumView> view = co_await view_quorum(brokers);
  // A new leader has yet to hear from some.
  for (const Instant deadline = brokers.loop().now() + 1s; view && brokers.loop().now() < deadline;) {
    if (const Result<> safe = check_removal(*view, id); safe || safe.error().kind != Failure::in_use) break;
    co_await runtime::sleep(brokers.loop(), retry_delay);
    view = co_await view_quorum(brokers);
  }
  if (!view) co_return view;
  if (const Result<> safe = check_removal(*view, id); !safe) co_return std::unexpected(safe.error());
  co_return view;
}

Task<Result<std::string>> describe_removal(Brokers& brokers, NodeId id) {
  const Result<QuorumView> view = co_await view_for_removal(brokers, id);
  if (!view) co_return std::unexpected(view.error());
  const int64_t left = std::ssize(view->state.current_voters) - 1;
  co_return fmt::format("remove controller {}, which leaves {}, of which {} may fail", id,
                        counted(left, "voter", "voters"), (left - 1) / 2);
}

Task<Result<>> drop_voter(Brokers& brokers, NodeId id) {
  Result<QuorumView> view = co_await view_for_removal(brokers, id);
  if (!view) co_return std::unexpected(view.error());
  const protocol::RemoveRaftVoterRequest request{std::nullopt, id, view->voter(id)->replica_directory_id};
  const Result<> removed = outcome_of(co_await brokers.any().call(request, request_timeout));
  // This also waits until another leads, if that one did. A leader that fell meanwhile may have got it
  // through.
  view = co_await view_quorum(brokers);
  if (!removed && (!view || view->voter(id) != nullptr))
    co_return fail(removed.error().kind, "cannot remove controller {}: {}", id, removed.error().message);
  co_return Result<>();
}

// The registration of a controller that is gone would hold up features that it lacked. Older clusters cannot
// drop one, which does no other harm.
Task<Result<>> unregister(Brokers& brokers, NodeId id) {
  const protocol::UnregisterControllerRequest request{id};
  co_return outcome_of(co_await brokers.any().call(request, request_timeout));
}

Task<Result<>> remove(Brokers& brokers, ToolOptions tool, NodeId id) {
  const Result<QuorumView> view = co_await view_quorum(brokers);
  if (!view) co_return std::unexpected(view.error());
  const Replica* voter = view->voter(id);
  // One that runs keeps its registration, since it registers only when it starts.
  const bool is_down = voter != nullptr ? !view->is_up(*voter) : view->live_observer(id) == nullptr;
  if (voter == nullptr && is_down) {
    const std::string sentence = fmt::format("Dropped the registration of controller {}.", id);
    if (const Result<> done = co_await unregister(brokers, id); done)
      co_return co_await report_voters(brokers, tool.json, true, sentence);
  }
  const Result<std::string> action = co_await describe_removal(brokers, id);
  if (!action) co_return std::unexpected(action.error());
  if (const Result<> agreed = co_await confirm(brokers.loop(), *action, tool.yes); !agreed) co_return agreed;
  if (const Result<> dropped = co_await drop_voter(brokers, id); !dropped) co_return dropped;
  if (is_down) std::ignore = co_await unregister(brokers, id);
  co_return co_await report_voters(brokers, tool.json, true, fmt::format("Removed controller {}.", id));
}

Task<Result<>> upgrade(Brokers& brokers, bool json) {
  const Result<QuorumView> view = co_await view_quorum(brokers);
  if (!view) co_return std::unexpected(view.error());
  if (!view->is_static())
    co_return co_await report_voters(brokers, json, false, "The quorum is dynamic already.");
  protocol::UpdateFeaturesRequest request;
  request.feature_updates = {
      {.feature = std::string(metadata::kraft_version_feature), .max_version_level = 1}};
  if (const Result<> raised = outcome_of(co_await brokers.any().call(request, request_timeout)); !raised)
    co_return fail(raised.error().kind, "cannot make the quorum dynamic: {}", raised.error().message);
  co_return co_await report_voters(
      brokers, json, true,
      "The quorum is dynamic. On every node, replace controller.quorum.voters with "
      "controller.quorum.bootstrap.servers before its next start.");
}

}  // namespace

Task<Result<std::optional<std::string>>> weigh_vote(Brokers& brokers, NodeId broker) {
  const Result<QuorumView> view = co_await view_quorum(brokers);
  if (!view) co_return std::unexpected(view.error());
  const Replica* voter = view->voter(broker);
  const bool broker_is_down = brokers.broker(broker) == nullptr;
  if (voter == nullptr || (broker_is_down && (view->is_up(*voter) || view->is_static())))
    co_return std::nullopt;
  co_return co_await describe_removal(brokers, broker);
}

Task<Result<>> take_vote(Brokers& brokers, NodeId id) {
  const Result<> dropped = co_await drop_voter(brokers, id);
  if (dropped) std::ignore = co_await unregister(brokers, id);
  co_return dropped;
}

Result<> add_controller(const ToolOptions& tool, const ControllerOptions& options) {
  return with_brokers(tool, [&](Brokers& brokers) { return add(brokers, tool, options); });
}

Result<> remove_controller(const ToolOptions& tool, const ControllerOptions& options) {
  return with_brokers(tool, [&](Brokers& brokers) { return remove(brokers, tool, NodeId(options.id)); });
}

Result<> make_quorum_dynamic(const ToolOptions& tool, const ControllerOptions& /*options*/) {
  return with_brokers(tool, [&](Brokers& brokers) { return upgrade(brokers, tool.json); });
}

}  // namespace skidway::cli
