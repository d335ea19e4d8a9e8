// Who may do what with groups and their offsets.

#include "broker/access/amending.h"
#include "protocol/messages/consumer_group_describe_request.h"
#include "protocol/messages/consumer_group_heartbeat_request.h"
#include "protocol/messages/delete_groups_request.h"
#include "protocol/messages/describe_groups_request.h"
#include "protocol/messages/find_coordinator_request.h"
#include "protocol/messages/heartbeat_request.h"
#include "protocol/messages/join_group_request.h"
#include "protocol/messages/leave_group_request.h"
#include "protocol/messages/list_groups_request.h"
#include "protocol/messages/offset_commit_request.h"
#include "protocol/messages/offset_delete_request.h"
#include "protocol/messages/offset_fetch_request.h"
#include "protocol/messages/sync_group_request.h"
#include "protocol/messages/txn_offset_commit_request.h"

namespace skidway::broker {

using namespace protocol;

namespace {

constexpr int16_t first_commit_with_topic_ids = 10;
constexpr int16_t first_transactional_commit_with_topic_ids = 6;
constexpr int16_t first_batched_fetch = 8;
constexpr int16_t first_fetch_with_topic_ids = 10;
constexpr int16_t first_find_with_many_keys = 4;

// `error` is that of the whole request, if it has one.
template <class Request>
bool permit_commit(const Access& access, Exchange<Request>& exchange, ErrorCode error, bool by_id) {
  using Answer = typename decltype(Request::Response::topics)::value_type;
  if (error == ErrorCode::none && !access.demand(Operation::read, Resource::group, exchange.request.group_id))
    error = ErrorCode::group_authorization_failed;
  sift(exchange, exchange.request.topics, &Request::Response::topics,
       [&](const auto& topic) -> std::optional<Answer> {
         const ErrorCode own = error != ErrorCode::none
                                   ? error
                                   : check_topic(access, Operation::read, topic.name, topic.topic_id, by_id);
         if (own == ErrorCode::none) return std::nullopt;
         return fail_partitions(Answer{topic.name, topic.topic_id}, topic.partitions, own);
       });
  if (error == ErrorCode::none && !exchange.request.topics.empty()) return true;
  exchange.reply({});
  return false;
}

template <class Answer, class Topic>
Answer without_offsets(Answer answer, const Topic& asked, ErrorCode error) {
  for (const int32_t index : asked.partition_indexes)
    answer.partitions.push_back({index, Offset(), LeaderEpoch(), "", error});
  return answer;
}

bool permit_single_fetch(const Access& access, Exchange<OffsetFetchRequest>& exchange) {
  using Answer = OffsetFetchResponse::OffsetFetchResponseTopic;
  OffsetFetchRequest& request = exchange.request;
  if (!access.demand(Operation::describe, Resource::group, request.group_id)) {
    OffsetFetchResponse response{.error_code = ErrorCode::group_authorization_failed};
    // The first versions have no other place for it.
    for (size_t i = 0; exchange.version() < 2 && request.topics && i < request.topics->size(); ++i)
      response.topics.push_back(
          without_offsets(Answer{(*request.topics)[i].name}, (*request.topics)[i], response.error_code));
    exchange.reply(response);
    return false;
  }
  if (!request.topics) {
    amend(exchange, [access](OffsetFetchResponse& response) {
      std::erase_if(response.topics, [&](const Answer& topic) {
        return !access.allows(Operation::describe, Resource::topic, topic.name);
      });
    });
    return true;
  }
  sift(exchange, *request.topics, &OffsetFetchResponse::topics,
       [&](const auto& topic) -> std::optional<Answer> {
         if (access.demand(Operation::describe, Resource::topic, topic.name)) return std::nullopt;
         return without_offsets(Answer{topic.name}, topic, ErrorCode::topic_authorization_failed);
       });
  return true;
}

template <class Request>
void permit_description(const Access& access, Exchange<Request>& exchange, std::vector<std::string>& ids) {
  using Answer = typename Request::Response::DescribedGroup;
  if (exchange.request.include_authorized_operations) {
    amend(exchange, [access](typename Request::Response& response) {
      for (Answer& group : response.groups) {
        if (group.error_code == ErrorCode::none)
          group.authorized_operations = access.granted(Resource::group, group.group_id);
      }
    });
  }
  sift(exchange, ids, &Request::Response::groups, [&](const std::string& id) -> std::optional<Answer> {
    if (access.demand(Operation::describe, Resource::group, id)) return std::nullopt;
    return with_error(Answer{.group_id = id}, ErrorCode::group_authorization_failed);
  });
}

}  // namespace

template <>
bool permit(const Access& access, Exchange<FindCoordinatorRequest>& exchange) {
  using Answer = FindCoordinatorResponse::Coordinator;
  FindCoordinatorRequest& request = exchange.request;
  if (request.key_type != 0 && request.key_type != 1) return true;
  const Resource resource = request.key_type == 0 ? Resource::group : Resource::transactional_id;
  if (exchange.version() < first_find_with_many_keys) {
    if (access.demand(Operation::describe, resource, request.key)) return true;
    exchange.reply(
        with_error(FindCoordinatorResponse{.node_id = NodeId(), .port = -1}, denial_for(resource)));
    return false;
  }
  sift(exchange, request.coordinator_keys, &FindCoordinatorResponse::coordinators,
       [&](const std::string& key) -> std::optional<Answer> {
         if (access.demand(Operation::describe, resource, key)) return std::nullopt;
         return with_error(Answer{key, NodeId(), "", -1}, denial_for(resource));
       });
  // Otherwise it would create the coordinators' topic.
  if (request.coordinator_keys.empty()) exchange.reply({});
  return !request.coordinator_keys.empty();
}

template <>
bool permit(const Access& access, Exchange<JoinGroupRequest>& exchange) {
  return require(access, exchange, Operation::read, Resource::group, exchange.request.group_id);
}

template <>
bool permit(const Access& access, Exchange<SyncGroupRequest>& exchange) {
  return require(access, exchange, Operation::read, Resource::group, exchange.request.group_id);
}

template <>
bool permit(const Access& access, Exchange<HeartbeatRequest>& exchange) {
  return require(access, exchange, Operation::read, Resource::group, exchange.request.group_id);
}

template <>
bool permit(const Access& access, Exchange<LeaveGroupRequest>& exchange) {
  return require(access, exchange, Operation::read, Resource::group, exchange.request.group_id);
}

// The group itself keeps hidden topics out of what an expression matches.
template <>
bool permit(const Access& access, Exchange<ConsumerGroupHeartbeatRequest>& exchange) {
  const auto& topics = exchange.request.subscribed_topic_names;
  return require(access, exchange, Operation::read, Resource::group, exchange.request.group_id) &&
         (!topics || std::ranges::all_of(*topics, [&](const std::string& topic) {
           return require(access, exchange, Operation::describe, Resource::topic, topic);
         }));
}

template <>
bool permit(const Access& access, Exchange<OffsetCommitRequest>& exchange) {
  return !access.is_checked() ||
         permit_commit(access, exchange, ErrorCode::none, exchange.version() >= first_commit_with_topic_ids);
}

template <>
bool permit(const Access& access, Exchange<TxnOffsetCommitRequest>& exchange) {
  if (!access.is_checked()) return true;
  const bool allowed =
      access.demand(Operation::write, Resource::transactional_id, exchange.request.transactional_id);
  return permit_commit(access, exchange,
                       allowed ? ErrorCode::none : ErrorCode::transactional_id_authorization_failed,
                       exchange.version() >= first_transactional_commit_with_topic_ids);
}

template <>
bool permit(const Access& access, Exchange<OffsetFetchRequest>& exchange) {
  using Group = OffsetFetchResponse::OffsetFetchResponseGroup;
  using Answer = OffsetFetchResponse::OffsetFetchResponseTopics;
  if (!access.is_checked()) return true;
  if (exchange.version() < first_batched_fetch) return permit_single_fetch(access, exchange);
  sift(exchange, exchange.request.groups, &OffsetFetchResponse::groups,
       [&](const auto& group) -> std::optional<Group> {
         if (access.demand(Operation::describe, Resource::group, group.group_id)) return std::nullopt;
         return with_error(Group{group.group_id}, ErrorCode::group_authorization_failed);
       });
  const bool by_id = exchange.version() >= first_fetch_with_topic_ids;
  std::map<std::string, std::vector<Answer>> refused;
  for (auto& group : exchange.request.groups) {
    if (!group.topics) continue;
    std::erase_if(*group.topics, [&](const auto& topic) {
      const ErrorCode error = check_topic(access, Operation::describe, topic.name, topic.topic_id, by_id);
      if (error != ErrorCode::none)
        refused[group.group_id].push_back(without_offsets(Answer{topic.name, topic.topic_id}, topic, error));
      return error != ErrorCode::none;
    });
  }
  amend(exchange, [access, by_id, refused = std::move(refused)](OffsetFetchResponse& response) mutable {
    for (Group& group : response.groups) {
      std::erase_if(group.topics, [&](const Answer& topic) {
        const metadata::Topic* known = by_id ? access.image().topic(topic.topic_id) : nullptr;
        return (!by_id || known != nullptr) &&
               !access.allows(Operation::describe, Resource::topic, by_id ? known->name : topic.name);
      });
      if (group.error_code == ErrorCode::none)
        std::ranges::move(refused[group.group_id], std::back_inserter(group.topics));
    }
  });
  return true;
}

template <>
bool permit(const Access& access, Exchange<OffsetDeleteRequest>& exchange) {
  using Answer = OffsetDeleteResponse::OffsetDeleteResponseTopic;
  const std::string& group = exchange.request.group_id;
  if (!require(access, exchange, Operation::remove, Resource::group, group)) return false;
  sift(exchange, exchange.request.topics, &OffsetDeleteResponse::topics,
       [&](const auto& topic) -> std::optional<Answer> {
         if (access.demand(Operation::read, Resource::topic, topic.name)) return std::nullopt;
         return fail_partitions(Answer{topic.name}, topic.partitions, ErrorCode::topic_authorization_failed);
       });
  return audit(access, exchange, exchange.request.topics,
               [&](const auto& topic) { return fmt::format("{} of group '{}'", topic.name, group); });
}

template <>
bool permit(const Access& access, Exchange<DeleteGroupsRequest>& exchange) {
  using Answer = DeleteGroupsResponse::DeletableGroupResult;
  sift(exchange, exchange.request.groups_names, &DeleteGroupsResponse::results,
       [&](const std::string& id) -> std::optional<Answer> {
         if (access.demand(Operation::remove, Resource::group, id)) return std::nullopt;
         return with_error(Answer{id}, ErrorCode::group_authorization_failed);
       });
  return audit(access, exchange, exchange.request.groups_names,
               [](const std::string& id) { return fmt::format("'{}'", id); });
}

template <>
bool permit(const Access& access, Exchange<ListGroupsRequest>& exchange) {
  if (access.allows(Operation::describe, Resource::cluster)) return true;
  amend(exchange, [access](ListGroupsResponse& response) {
    std::erase_if(response.groups, [&](const auto& group) {
      return !access.allows(Operation::describe, Resource::group, group.group_id);
    });
  });
  return true;
}

template <>
bool permit(const Access& access, Exchange<DescribeGroupsRequest>& exchange) {
  permit_description(access, exchange, exchange.request.groups);
  return true;
}

template <>
bool permit(const Access& access, Exchange<ConsumerGroupDescribeRequest>& exchange) {
  using Group = ConsumerGroupDescribeResponse::DescribedGroup;
  permit_description(access, exchange, exchange.request.group_ids);
  if (!access.is_checked()) return true;
  amend(exchange, [access](ConsumerGroupDescribeResponse& response) {
    const auto is_hidden = [&](const auto& topic) {
      return !access.allows(Operation::describe, Resource::topic, topic.topic_name);
    };
    const auto shows_hidden = [&](const auto& member) {
      return std::ranges::any_of(member.assignment.topic_partitions, is_hidden) ||
             std::ranges::any_of(member.target_assignment.topic_partitions, is_hidden);
    };
    for (Group& group : response.groups) {
      if (std::ranges::any_of(group.members, shows_hidden))
        group = with_error(Group{.group_id = group.group_id}, ErrorCode::topic_authorization_failed);
    }
  });
  return true;
}

}  // namespace skidway::broker
