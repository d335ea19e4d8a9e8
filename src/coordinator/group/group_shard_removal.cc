// How offsets and groups end: by an operator's request, or by age.
#include "coordinator/group/group_shard.h"

namespace skidway::coordinator {
namespace {

// In one turn of the loop.
constexpr size_t groups_per_slice = 200;

}  // namespace

void GroupShard::remove(const std::string& group_id) {
  if (const auto group = groups_.extract(group_id)) shard_.write_or_reload(group.mapped()->tombstones());
}

void GroupShard::delete_group(const std::string& group_id, runtime::Callback<ErrorCode> reply) {
  if (!exists(group_id)) return reply(ErrorCode::group_id_not_found);
  if (const Group* group = find(group_id); group != nullptr && !group->empty())
    return reply(ErrorCode::non_empty_group);
  if (const ErrorCode error = shard_.writable(); error != ErrorCode::none) return reply(error);
  offsets_.remove_group(group_id);
  remove(group_id);
  shard_.loop().logger("group").info("Group {} is deleted, with its offsets", group_id);
  shard_.after_commit(std::move(reply));
}

void GroupShard::delete_offsets(const protocol::OffsetDeleteRequest& request,
                                runtime::Callback<protocol::OffsetDeleteResponse> reply) {
  if (!exists(request.group_id)) return reply({.error_code = ErrorCode::group_id_not_found});
  if (const ErrorCode error = shard_.writable(); error != ErrorCode::none)
    return reply({.error_code = error});
  // A group outlives its last offset, until the next expiry.
  const Group* group = find(request.group_id);
  const Retention retention = (group != nullptr ? *group : make_classic(request.group_id)).retention();
  if (retention.opaque) return reply({.error_code = ErrorCode::non_empty_group});

  protocol::OffsetDeleteResponse response;
  std::set<TopicPartition> unwanted;
  for (const auto& [name, partitions] : request.topics) {
    const std::optional<Topics::Topic> topic = topics_.named(name);
    response.topics.push_back({.name = name});
    for (const auto& [index] : partitions) {
      const ErrorCode error = !topic || index < 0 || index >= topic->partitions
                                  ? ErrorCode::unknown_topic_or_partition
                              : retention.reads(name) ? ErrorCode::group_subscribed_to_topic
                                                      : ErrorCode::none;
      response.topics.back().partitions.push_back({index, error});
      if (error == ErrorCode::none) unwanted.insert({name, index});
    }
  }
  offsets_.remove_group(request.group_id, unwanted);
  shard_.after_commit([response = std::move(response), reply = std::move(reply)](ErrorCode error) mutable {
    reply(error == ErrorCode::none ? std::move(response)
                                   : protocol::OffsetDeleteResponse{.error_code = error});
  });
}

void GroupShard::schedule_expiry() {
  expiry_.start(settings_.offsets_retention_check_interval, [this] {
    std::vector<std::string> ids = offsets_.group_ids();
    for (const auto& [id, group] : groups_) {
      if (!offsets_.has_group(id)) ids.push_back(id);
    }
    expire(std::move(ids));
  });
}

void GroupShard::expire(std::vector<std::string> group_ids) {
  for (size_t count = 0; !group_ids.empty() && shard_.writable() == ErrorCode::none; group_ids.pop_back()) {
    if (++count > groups_per_slice) {
      return shard_.loop().post(
          lifetime_.guard([this, rest = std::move(group_ids)]() mutable { expire(std::move(rest)); }));
    }
    const std::string& id = group_ids.back();
    const Group* group = find(id);
    const bool all_gone = offsets_.expire(id, group != nullptr ? group->retention() : Retention(),
                                          to_millis(settings_.offsets_retention));
    if (all_gone && group != nullptr && group->idle()) remove(id);
  }
  schedule_expiry();
}

}  // namespace skidway::coordinator
