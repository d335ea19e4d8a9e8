// ConsumerGroupHeartbeat, with which a member joins, reports, learns its partitions and leaves.
#include <fmt/format.h>

#include <algorithm>

#include "coordinator/group/consumer_group.h"
#include "coordinator/group/partition_lists.h"

namespace skidway::coordinator {
namespace {

using Request = ConsumerGroup::Request;

constexpr int32_t leaving_epoch = -1;
// Of a static member that means to come back.
constexpr int32_t away_epoch = -2;
constexpr int16_t first_version_with_own_member_id = 1;

bool is_blank(const std::optional<std::string>& text) {
  return text && std::ranges::all_of(*text, [](unsigned char letter) { return letter <= ' '; });
}

// A client sends all of itself when it does not know what has arrived.
bool is_complete(const Request& request) {
  return request.rebalance_timeout_ms != -1 && request.topic_partitions &&
         (request.subscribed_topic_names || request.subscribed_topic_regex);
}

}  // namespace

Result<void, Refusal> ConsumerGroup::check(const Request& request, int16_t version,
                                           const config::Settings& settings) {
  constexpr ErrorCode invalid = ErrorCode::invalid_request;
  const int32_t epoch = request.member_epoch;
  if (is_blank(request.member_id) &&
      (version >= first_version_with_own_member_id || epoch > 0 || epoch == leaving_epoch))
    return refuse(invalid, "The member id is empty.");
  if (is_blank(request.group_id)) return refuse(invalid, "The group id is empty.");
  if (is_blank(request.instance_id)) return refuse(invalid, "The instance id is empty.");
  if (is_blank(request.rack_id)) return refuse(invalid, "The rack is empty.");
  if (epoch < away_epoch) return refuse(invalid, "There is no member epoch {}.", epoch);
  if (epoch == away_epoch && !request.instance_id)
    return refuse(invalid, "Only a static member may leave for a while, and no instance id is given.");
  if (epoch == 0 && (!is_complete(request) || !request.topic_partitions->empty())) {
    return refuse(invalid,
                  "To join, give a rebalance timeout, a subscription and an empty list of partitions.");
  }
  const std::vector<std::string>& assignors = settings.group_consumer_assignors;
  if (request.server_assignor && std::ranges::count(assignors, *request.server_assignor) == 0) {
    return refuse(ErrorCode::unsupported_assignor, "There is no assignor '{:.200}': use one of {}.",
                  *request.server_assignor, fmt::join(assignors, ", "));
  }
  return {};
}

Result<void, Refusal> ConsumerGroup::check_newcomer(const Request& request, const Caller& caller,
                                                    const Shard& shard) {
  return check_size(request.group_id, request.member_id, updated(MemberState().profile, request, caller),
                    shard);
}

// What a request leaves out has not changed.
Profile ConsumerGroup::updated(Profile profile, const Request& request, const Caller& caller) {
  if (request.instance_id) profile.instance_id = request.instance_id;
  if (request.rack_id) profile.rack_id = request.rack_id;
  if (request.rebalance_timeout_ms != -1) profile.rebalance_timeout_ms = request.rebalance_timeout_ms;
  if (request.server_assignor) profile.server_assignor = request.server_assignor;
  if (request.subscribed_topic_regex) profile.subscribed_topic_regex = request.subscribed_topic_regex;
  if (request.subscribed_topic_names)
    profile.subscribed_topic_names = sorted_set(*request.subscribed_topic_names);
  profile.client_id = caller.client_id;
  profile.client_host = caller.host;
  profile.classic_member_metadata.reset();
  return profile;
}

void ConsumerGroup::heartbeat(const Request& request, const Caller& caller,
                              runtime::Callback<Response> reply) {
  Result<Response, Refusal> response =
      request.member_epoch < 0 ? answer_leave(request) : answer(request, caller);
  if (!response)
    response = Response{.error_code = response.error().code, .error_message = response.error().message};
  reply_when_committed(std::move(reply), std::move(*response));
}

auto ConsumerGroup::answer(const Request& request, const Caller& caller) -> Result<Response, Refusal> {
  std::optional<Partitions> owned;
  if (request.topic_partitions) owned = partitions_of(*request.topic_partitions);
  if (request.member_epoch == 0) SKIDWAY_TRY(check_writable());

  Member* member = SKIDWAY_TRY(find_at_epoch(request, owned));
  if (member == nullptr) {
    const std::string id = request.member_id.empty() ? loop_.random().uuid().to_string() : request.member_id;
    member = SKIDWAY_TRY(enter(id, updated(MemberState().profile, request, caller)));
  } else if (request.member_epoch == 0 || request.subscribed_topic_names || request.subscribed_topic_regex ||
             request.server_assignor || request.rack_id || request.rebalance_timeout_ms != -1) {
    SKIDWAY_TRY(update(*member, updated(member->profile, request, caller)));
  }
  const bool has_pattern = !member->profile.subscribed_topic_regex.value_or("").empty();
  if (has_pattern && (!subscriber_ || request.subscribed_topic_regex) && topics_.are_guarded()) {
    if (subscriber_ && subscriber_->principal != caller.principal) matched_layout_.reset();
    subscriber_ = caller;
  }
  renew_session(*member);
  settle();
  // A member says only once that it has given partitions up, so that must not be dropped in silence.
  if (owned && !member->progress.revoking.empty()) SKIDWAY_TRY(check_writable());
  const bool changed = advance(*member, owned);

  Response response{.member_id = member->id,
                    .member_epoch = member->progress.epoch,
                    .heartbeat_interval_ms = static_cast<int32_t>(own_settings().heartbeat_interval.count())};
  if (changed || is_complete(request) || request.member_epoch != member->progress.epoch)
    list_by_topic(Progress::keys(member->progress.assigned), response.assignment.emplace().topic_partitions);
  return response;
}

// Null for one that has yet to enter.
auto ConsumerGroup::find_at_epoch(const Request& request, const std::optional<Partitions>& owned)
    -> Result<Member*, Refusal> {
  Result<Member*, Refusal> found = find(request.member_id, request.instance_id);
  if (request.member_epoch == 0) {
    if (found) return (*found)->progress.epoch == away_epoch && request.instance_id ? nullptr : *found;
    if (found.error().code != ErrorCode::fenced_instance_id) return nullptr;
    const Member& holder = *static_members_.at(request.instance_id.value());
    if (holder.progress.epoch == away_epoch || holder.is_classic()) return nullptr;
    return refuse(ErrorCode::unreleased_instance_id, "Instance {:.200} is still member {:.200}.",
                  *request.instance_id, holder.id);
  }
  if (!found) return found;
  const Progress& progress = (*found)->progress;
  if (request.member_epoch == progress.epoch) return found;
  // The answer that raised its epoch may have been lost.
  if (request.member_epoch < progress.epoch && request.member_epoch == progress.previous_epoch && owned &&
      std::ranges::all_of(
          *owned, [&](const PartitionId& each) { return progress.assigned.contains(each); })) {
    return found;
  }
  return refuse(ErrorCode::fenced_member_epoch,
                "The member's epoch is {}, not {}: give up all partitions and join again.", progress.epoch,
                request.member_epoch);
}

auto ConsumerGroup::answer_leave(const Request& request) -> Result<Response, Refusal> {
  Member& member = *SKIDWAY_TRY(find(request.member_id, request.instance_id));
  SKIDWAY_TRY(check_writable());
  if (request.member_epoch == leaving_epoch) {
    expel(member, "left");
  } else {
    // Its successor starts at epoch 0, and has then had these all along.
    Progress away{away_epoch, member.progress.previous_epoch, Progress::State::stable,
                  member.progress.assigned};
    for (auto& [partition, epoch] : away.assigned) epoch = 0;
    set_progress(member, std::move(away));
    unwritten_.put_progress(member.id, member.progress);
  }
  return Response{.member_id = request.member_id, .member_epoch = request.member_epoch};
}

}  // namespace skidway::coordinator
