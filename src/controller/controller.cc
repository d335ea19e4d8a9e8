#include "controller/controller.h"

#include "controller/acls.h"
#include "controller/configs.h"
#include "controller/duties.h"
#include "controller/features.h"
#include "controller/membership.h"
#include "controller/partitions.h"
#include "controller/reassignment.h"
#include "controller/term.h"
#include "controller/topics.h"
#include "controller/users.h"

namespace skidway::controller {
namespace {

using namespace protocol;

// For the responses that have an error of their own.
template <class Request>
typename Request::Response refusal(const Request& /*request*/, const Refusal& reason) {
  typename Request::Response response;
  report(response, std::unexpected(reason));
  return response;
}

template <class Request>
typename Request::Response decide_in(Term& /*term*/, Draft& draft, const Request& request) {
  return decide(draft, request);
}

ReportLogEndsResponse decide_in(Term& term, Draft& draft, const ReportLogEndsRequest& request) {
  return term.log_ends().decide(draft, request);
}

ReportSizesResponse decide_in(Term& term, Draft& /*draft*/, const ReportSizesRequest& request) {
  term.balancer().take(request);
  return {};
}

// A setting that seems to be in place needs no record, but only a commit shows that no later controller has
// changed it.
template <class Request>
  requires std::same_as<Request, AlterConfigsRequest> || std::same_as<Request, IncrementalAlterConfigsRequest>
typename Request::Response decide_in(Term& /*term*/, Draft& draft, const Request& request) {
  typename Request::Response response = decide(draft, request);
  if (!request.validate_only && draft.records().empty()) draft.add(NoOpRecord{});
  return response;
}

// Decides, lets `decided` see the response once its records are adopted, and replies when they are committed.
template <class Request, class Decided>
void run(Term* term, Request request, Controller::Reply<Request> reply, Decided decided) {
  if (term == nullptr) return reply(refusal(request, not_active()));
  Draft draft = term->draft();
  typename Request::Response response = decide_in(*term, draft, request);
  if (const Verdict<> adopted = term->adopt(draft); !adopted) return reply(refusal(request, adopted.error()));
  decided(response);
  term->await_commit([request = std::move(request), response = std::move(response),
                      reply = std::move(reply)](bool committed) mutable {
    reply(committed ? std::move(response) : refusal(request, not_active()));
  });
}

template <class Request>
void run(Term* term, Request request, Controller::Reply<Request> reply) {
  run(term, std::move(request), std::move(reply), [](const auto& /*response*/) {});
}

}  // namespace

Controller::Controller(runtime::Loop& loop, const config::Settings& settings, raft::Quorum& quorum,
                       const metadata::Loader& loader, std::string cluster_id,
                       std::vector<Bytes> bootstrap_records, runtime::Callback<Error> on_failure)
    : loop_(loop),
      settings_(settings),
      quorum_(quorum),
      loader_(loader),
      cluster_id_(std::move(cluster_id)),
      bootstrap_records_(std::move(bootstrap_records)),
      on_failure_(std::move(on_failure)),
      probes_(loop, settings.inter_broker_listener_name, [this] { fence_the_dead(); }) {}

Controller::~Controller() = default;

// A leader is handed no snapshot, and the loader keeps the state of the others.
void Controller::on_snapshot(const raft::Snapshot& /*snapshot*/) {}

void Controller::on_commit(const raft::CommittedBatch& batch) {
  if (term_ && !loader_.failed()) term_->note_committed(batch.end_offset);
}

void Controller::on_caught_up() {
  probes_.follow(*loader_.image());
  if (term_) term_->release_committed();
}

void Controller::fence_the_dead() {
  for (const auto& [broker, epoch] : probes_.dead()) {
    if (term_ && has_epoch(term_->image(), broker, epoch)) term_->give_up_on(broker, "its process has ended");
  }
}

void Controller::on_leadership(raft::Leadership leadership) {
  const bool leads = leadership.leader == settings_.node_id;
  if (term_ && leads && term_->epoch() == leadership.epoch) return;
  if (const std::unique_ptr<Term> ended = std::move(term_)) ended->end();
  if (!leads) return;
  if (loader_.failed()) return quorum_.resign(leadership.epoch);

  auto term = std::make_unique<Term>(loop_, settings_, quorum_, cluster_id_, leadership.epoch);
  if (const Result<> begun = term->begin(loader_, bootstrap_records_); !begun) {
    quorum_.resign(leadership.epoch);
    return on_failure_(
        {begun.error().kind,
         fmt::format("cannot begin the metadata log with the bootstrap records in {}: {}. Empty the "
                     "directory and format it again with `skidway format`.",
                     settings_.metadata_log_dir, begun.error().message)});
  }
  term_ = std::move(term);
  fence_the_dead();
}

void Controller::handle(BrokerRegistrationRequest request, int16_t /*version*/,
                        Reply<BrokerRegistrationRequest> reply) {
  const NodeId broker = request.broker_id;
  run(term_.get(), std::move(request), std::move(reply), [&](const BrokerRegistrationResponse& response) {
    if (response.error_code == ErrorCode::none) term_->renew_session(broker, Offset());
  });
}

void Controller::handle(BrokerHeartbeatRequest request, int16_t /*version*/,
                        Reply<BrokerHeartbeatRequest> reply) {
  const NodeId broker = request.broker_id;
  const Offset metadata_offset = request.current_metadata_offset;
  run(term_.get(), std::move(request), std::move(reply), [&](BrokerHeartbeatResponse& response) {
    if (response.error_code != ErrorCode::none) return;
    if (response.should_shut_down) return term_->end_session(broker);
    term_->renew_session(broker, metadata_offset);
    term_->hold_session(broker);
    response.wants_sizes = term_->balancer().wants_sizes_of(broker);
  });
}

void Controller::handle(CreateTopicsRequest request, int16_t /*version*/, Reply<CreateTopicsRequest> reply) {
  if (!term_) return reply(refusal(request, not_active()));
  const BrokerDemand demand = broker_demand(term_->image(), settings_, request);
  // The answer should come before the client gives up.
  const Duration patience = std::clamp<Duration>(Millis(request.timeout_ms) / 2, 1s, 10s);
  term_->await_brokers(
      demand.ideal, patience,
      [this, demand, request = std::move(request), reply = std::move(reply)](bool active) mutable {
        if (!active) return reply(refusal(request, not_active()));
        if (term_->image().brokers.size() < demand.replicas &&
            term_->growth() == Term::Growth::voters_missing) {
          return reply(refusal(
              request, {ErrorCode::request_timed_out,
                        "The cluster is still starting: not all of its nodes have registered. Try again."}));
        }
        run(term_.get(), std::move(request), std::move(reply));
      });
}

void Controller::handle(DeleteTopicsRequest request, int16_t version, Reply<DeleteTopicsRequest> reply) {
  run(term_.get(), std::move(request), std::move(reply), [version](DeleteTopicsResponse& response) {
    constexpr int16_t first_version_with_the_code = 3;
    for (auto& topic : response.responses) {
      if (version < first_version_with_the_code && topic.error_code == ErrorCode::topic_deletion_disabled) {
        topic.error_code = ErrorCode::invalid_request;
      }
    }
  });
}

void Controller::handle(ControllerRegistrationRequest request, int16_t /*version*/,
                        Reply<ControllerRegistrationRequest> reply) {
  run(term_.get(), std::move(request), std::move(reply));
}

void Controller::handle(UnregisterControllerRequest request, int16_t /*version*/,
                        Reply<UnregisterControllerRequest> reply) {
  run(term_.get(), request, std::move(reply));
}

void Controller::handle(UpdateFeaturesRequest request, int16_t /*version*/,
                        Reply<UpdateFeaturesRequest> reply) {
  if (!term_) return reply(refusal(request, not_active()));
  if (const Verdict<> possible = check_update(term_->draft(), quorum_.voters(), request); !possible)
    return reply(refusal(request, possible.error()));
  const Result<> raised = asks_for_dynamic_quorum(request)
                              ? quorum_.make_dynamic(term_->epoch(), request.validate_only)
                              : Result<>();
  if (raised) return run(term_.get(), std::move(request), std::move(reply));
  if (raised.error().kind == Failure::refused) return reply(refusal(request, not_active()));
  reply(refusal(request, {ErrorCode::invalid_update_version,
                          fmt::format("Cannot set kraft.version to 1: {}.", raised.error().message)}));
}

void Controller::handle(AllocateProducerIdsRequest request, int16_t /*version*/,
                        Reply<AllocateProducerIdsRequest> reply) {
  run(term_.get(), std::move(request), std::move(reply));
}

void Controller::handle(AlterPartitionRequest request, int16_t /*version*/,
                        Reply<AlterPartitionRequest> reply) {
  run(term_.get(), std::move(request), std::move(reply));
}

void Controller::handle(AssignReplicasToDirsRequest request, int16_t /*version*/,
                        Reply<AssignReplicasToDirsRequest> reply) {
  run(term_.get(), std::move(request), std::move(reply));
}

void Controller::handle(CreatePartitionsRequest request, int16_t /*version*/,
                        Reply<CreatePartitionsRequest> reply) {
  run(term_.get(), std::move(request), std::move(reply));
}

void Controller::handle(ReportLogEndsRequest request, int16_t /*version*/,
                        Reply<ReportLogEndsRequest> reply) {
  run(term_.get(), std::move(request), std::move(reply));
}

void Controller::handle(AlterConfigsRequest request, int16_t /*version*/, Reply<AlterConfigsRequest> reply) {
  run(term_.get(), std::move(request), std::move(reply));
}

void Controller::handle(IncrementalAlterConfigsRequest request, int16_t /*version*/,
                        Reply<IncrementalAlterConfigsRequest> reply) {
  run(term_.get(), std::move(request), std::move(reply));
}

void Controller::handle(AlterPartitionReassignmentsRequest request, int16_t /*version*/,
                        Reply<AlterPartitionReassignmentsRequest> reply) {
  run(term_.get(), std::move(request), std::move(reply));
}

void Controller::handle(SetBrokerDutyRequest request, int16_t /*version*/,
                        Reply<SetBrokerDutyRequest> reply) {
  run(term_.get(), std::move(request), std::move(reply));
}

void Controller::handle(SetReplicaCountRequest request, int16_t /*version*/,
                        Reply<SetReplicaCountRequest> reply) {
  run(term_.get(), std::move(request), std::move(reply));
}

void Controller::handle(ReportSizesRequest request, int16_t /*version*/, Reply<ReportSizesRequest> reply) {
  run(term_.get(), std::move(request), std::move(reply));
}

void Controller::handle(UnregisterBrokerRequest request, int16_t /*version*/,
                        Reply<UnregisterBrokerRequest> reply) {
  run(term_.get(), request, std::move(reply),
      [&](const UnregisterBrokerResponse& /*response*/) { term_->end_session(request.broker_id); });
}

void Controller::handle(DescribeBalanceRequest request, int16_t /*version*/,
                        Reply<DescribeBalanceRequest> reply) {
  if (!term_) return reply(refusal(request, not_active()));
  term_->balancer().describe(request.even_out, std::move(reply));
}

void Controller::handle(AlterUserScramCredentialsRequest request, int16_t /*version*/,
                        Reply<AlterUserScramCredentialsRequest> reply) {
  run(term_.get(), std::move(request), std::move(reply));
}

void Controller::handle(CreateAclsRequest request, int16_t /*version*/, Reply<CreateAclsRequest> reply) {
  run(term_.get(), std::move(request), std::move(reply));
}

void Controller::handle(DeleteAclsRequest request, int16_t /*version*/, Reply<DeleteAclsRequest> reply) {
  run(term_.get(), std::move(request), std::move(reply));
}

void Controller::handle(ElectLeadersRequest request, int16_t /*version*/, Reply<ElectLeadersRequest> reply) {
  run(term_.get(), std::move(request), std::move(reply));
}

void Controller::handle(ListPartitionReassignmentsRequest request, int16_t /*version*/,
                        Reply<ListPartitionReassignmentsRequest> reply) {
  run(term_.get(), std::move(request), std::move(reply));
}

}  // namespace skidway::controller
