// Who may do what with topics and their partitions. Produce, Fetch and Metadata see to it themselves.

#include "broker/access/amending.h"
#include "protocol/messages/create_partitions_request.h"
#include "protocol/messages/create_topics_request.h"
#include "protocol/messages/delete_records_request.h"
#include "protocol/messages/delete_topics_request.h"
#include "protocol/messages/describe_producers_request.h"
#include "protocol/messages/list_offsets_request.h"
#include "protocol/messages/offset_for_leader_epoch_request.h"

namespace skidway::broker {

using namespace protocol;

template <>
bool permit(const Access& access, Exchange<ListOffsetsRequest>& exchange) {
  using Answer = ListOffsetsResponse::ListOffsetsTopicResponse;
  if (exchange.request.replica_id.known() && access.allows(Operation::cluster_action, Resource::cluster))
    return true;
  sift(exchange, exchange.request.topics, &ListOffsetsResponse::topics,
       [&](const auto& topic) -> std::optional<Answer> {
         if (access.demand(Operation::describe, Resource::topic, topic.name)) return std::nullopt;
         return fail_partitions(Answer{topic.name}, topic.partitions, ErrorCode::topic_authorization_failed);
       });
  return true;
}

template <>
bool permit(const Access& access, Exchange<OffsetForLeaderEpochRequest>& exchange) {
  using Answer = OffsetForLeaderEpochResponse::OffsetForLeaderTopicResult;
  if (access.allows(Operation::cluster_action, Resource::cluster)) return true;
  sift(exchange, exchange.request.topics, &OffsetForLeaderEpochResponse::topics,
       [&](const auto& topic) -> std::optional<Answer> {
         if (access.demand(Operation::describe, Resource::topic, topic.topic)) return std::nullopt;
         Answer answer{topic.topic};
         for (const auto& asked : topic.partitions)
           answer.partitions.push_back({ErrorCode::topic_authorization_failed, asked.partition});
         return answer;
       });
  return true;
}

template <>
bool permit(const Access& access, Exchange<DescribeProducersRequest>& exchange) {
  using Answer = DescribeProducersResponse::TopicResponse;
  sift(exchange, exchange.request.topics, &DescribeProducersResponse::topics,
       [&](const auto& topic) -> std::optional<Answer> {
         if (access.demand(Operation::read, Resource::topic, topic.name)) return std::nullopt;
         return fail_partitions(Answer{topic.name}, topic.partition_indexes,
                                ErrorCode::topic_authorization_failed);
       });
  return true;
}

template <>
bool permit(const Access& access, Exchange<DeleteRecordsRequest>& exchange) {
  using Answer = DeleteRecordsResponse::DeleteRecordsTopicResult;
  sift(exchange, exchange.request.topics, &DeleteRecordsResponse::topics,
       [&](const auto& topic) -> std::optional<Answer> {
         if (access.demand(Operation::remove, Resource::topic, topic.name)) return std::nullopt;
         Answer answer{topic.name};
         for (const auto& asked : topic.partitions)
           answer.partitions.push_back(
               {asked.partition_index, Offset(), ErrorCode::topic_authorization_failed});
         return answer;
       });
  return audit(access, exchange, exchange.request.topics, [](const auto& topic) {
    std::string text = topic.name;
    for (const auto& [index, offset] : topic.partitions | std::views::take(50))
      text += fmt::format(", {} below {}", index, offset);
    return text;
  });
}

template <>
bool permit(const Access& access, Exchange<CreateTopicsRequest>& exchange) {
  using Answer = CreateTopicsResponse::CreatableTopicResult;
  std::set<std::string> with_hidden_settings;
  sift(exchange, exchange.request.topics, &CreateTopicsResponse::topics,
       [&](const auto& topic) -> std::optional<Answer> {
         if (!access.allows(Operation::create, Resource::cluster) &&
             !access.demand(Operation::create, Resource::topic, topic.name))
           return with_error(Answer{topic.name}, ErrorCode::topic_authorization_failed);
         if (!access.allows(Operation::describe_configs, Resource::topic, topic.name))
           with_hidden_settings.insert(topic.name);
         return std::nullopt;
       });
  if (!with_hidden_settings.empty()) {
    amend(exchange, [with_hidden_settings](CreateTopicsResponse& response) {
      for (Answer& topic : response.topics) {
        if (topic.error_code != ErrorCode::none || !with_hidden_settings.contains(topic.name)) continue;
        topic = {.name = topic.name,
                 .topic_id = topic.topic_id,
                 .error_message = std::nullopt,
                 .topic_config_error_code = ErrorCode::topic_authorization_failed};
      }
    });
  }
  return audit(access, exchange, exchange.request.topics, [](const auto& topic) { return topic.name; });
}

template <>
bool permit(const Access& access, Exchange<CreatePartitionsRequest>& exchange) {
  using Answer = CreatePartitionsResponse::CreatePartitionsTopicResult;
  sift(exchange, exchange.request.topics, &CreatePartitionsResponse::results,
       [&](const auto& topic) -> std::optional<Answer> {
         if (access.demand(Operation::alter, Resource::topic, topic.name)) return std::nullopt;
         return with_error(Answer{topic.name}, ErrorCode::topic_authorization_failed);
       });
  return audit(access, exchange, exchange.request.topics,
               [](const auto& topic) { return fmt::format("{} to {}", topic.name, topic.count); });
}

template <>
bool permit(const Access& access, Exchange<DeleteTopicsRequest>& exchange) {
  using Answer = DeleteTopicsResponse::DeletableTopicResult;
  using Target = DeleteTopicsRequest::DeleteTopicState;
  std::vector<Target>& targets = exchange.request.topics;
  for (std::string& name : std::exchange(exchange.request.topic_names, {}))
    targets.push_back({std::move(name)});
  const auto name_of = [&](const Target& target) {
    const metadata::Topic* topic = access.image().topic(target.topic_id);
    return target.name.value_or(topic != nullptr ? topic->name : target.topic_id.to_string());
  };
  sift(exchange, targets, &DeleteTopicsResponse::responses,
       [&](const Target& target) -> std::optional<Answer> {
         // The controller refuses what has both a name and an id, or neither.
         if (access.allows(Operation::remove, Resource::cluster) ||
             target.name.has_value() != target.topic_id.is_zero())
           return std::nullopt;
         const ErrorCode error =
             check_topic(access, Operation::remove, name_of(target), target.topic_id, !target.name);
         if (error == ErrorCode::none) return std::nullopt;
         if (error == ErrorCode::unknown_topic_id) return Answer{std::nullopt, target.topic_id, error};
         if (!access.allows(Operation::describe, Resource::topic, name_of(target)))
           return with_error(Answer{target.name, target.topic_id}, error);
         if (access.image().topic(name_of(target)) == nullptr)
           return Answer{target.name, {}, ErrorCode::unknown_topic_or_partition};
         return with_error(Answer{name_of(target), target.topic_id}, error);
       });
  return audit(access, exchange, targets, name_of);
}

}  // namespace skidway::broker
