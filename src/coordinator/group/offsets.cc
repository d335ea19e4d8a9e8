#include "coordinator/group/offsets.h"

#include <algorithm>

#include "coordinator/group/records.h"

namespace skidway::coordinator {
namespace {

using protocol::OffsetCommitKey;
using protocol::OffsetCommitRequest;
using protocol::OffsetCommitResponse;
using protocol::OffsetCommitValue;
using FetchedPartition = protocol::OffsetFetchResponse::OffsetFetchResponsePartitions;

// Of both OffsetCommit and OffsetFetch.
constexpr int16_t first_version_with_topic_ids = 10;
constexpr int16_t value_version = 4;
constexpr int16_t value_version_with_expiry = 1;

StateRecord record_of(const OffsetCommitKey& key, const OffsetCommitValue& value) {
  return {encode_key(RecordKind::offset, key),
          encode_value(value, value.expire_timestamp < 0 ? value_version : value_version_with_expiry)};
}

// What Kafka holds against offset.metadata.max.bytes.
int64_t utf16_length(std::string_view utf8) {
  int64_t length = 0;
  for (const unsigned char byte : utf8) length += byte >= 0xF0 ? 2 : (byte & 0xC0) == 0x80 ? 0 : 1;
  return length;
}

void fail_accepted(OffsetCommitResponse& response, ErrorCode error) {
  for (auto& topic : response.topics) {
    for (auto& partition : topic.partitions) {
      if (partition.error_code == ErrorCode::none) partition.error_code = error;
    }
  }
}

FetchedPartition fetched(int32_t partition, const OffsetCommitValue& value) {
  return {.partition_index = partition,
          .committed_offset = value.offset,
          .committed_leader_epoch = value.leader_epoch,
          .metadata = value.metadata};
}

FetchedPartition not_committed(int32_t partition, ErrorCode error) {
  return {.partition_index = partition, .committed_offset = Offset(), .metadata = "", .error_code = error};
}

template <class Map, class Key>
const Map::mapped_type* find_in(const Map* map, const Key& key) {
  if (map == nullptr) return nullptr;
  const auto found = map->find(key);
  return found == map->end() ? nullptr : &found->second;
}

}  // namespace

OffsetCommitResponse refuse_commit(const OffsetCommitRequest& request, ErrorCode error) {
  OffsetCommitResponse response;
  for (const auto& topic : request.topics) {
    response.topics.push_back({.name = topic.name, .topic_id = topic.topic_id});
    for (const auto& partition : topic.partitions) {
      response.topics.back().partitions.push_back({partition.partition_index, error});
    }
  }
  return response;
}

void Offsets::set(const OffsetCommitKey& key, std::optional<OffsetCommitValue> value) {
  if (!held_.empty()) held_.erase({key.group, {key.topic, key.partition}});
  store(key, std::move(value));
}

void Offsets::hold(ProducerId producer, const OffsetCommitKey& key, OffsetCommitValue value) {
  const HeldKey place{key.group, {key.topic, key.partition}};
  std::vector<Held>& held = held_[place];
  std::erase_if(held, [&](const Held& earlier) { return earlier.first == producer; });
  held.emplace_back(producer, std::move(value));
  held_by_[producer].insert(place);
}

void Offsets::end_transaction(ProducerId producer, bool commit) {
  const auto ended = held_by_.extract(producer);
  if (!ended) return;
  for (const HeldKey& place : ended.mapped()) {
    std::vector<Held>& held = held_[place];
    if (const auto own = std::ranges::find(held, producer, &Held::first); own != held.end()) {
      const auto& [group, partition] = place;
      if (commit && !vanished(partition.topic, own->second))
        store({group, partition.topic, partition.partition}, std::move(own->second));
      held.erase(commit ? held.begin() : own, own + 1);
    }
    if (held.empty()) held_.erase(place);
  }
}

void Offsets::hide_unstable(FetchResponse& response) const {
  if (held_.empty()) return;
  for (auto& topic : response.topics) {
    const auto by_id = topic.name.empty() ? topics_.with_id(topic.topic_id) : std::nullopt;
    HeldKey place{response.group_id, {by_id ? std::string(by_id->name) : topic.name}};
    for (FetchedPartition& partition : topic.partitions) {
      place.second.partition = partition.partition_index;
      if (held_.contains(place))
        partition = not_committed(partition.partition_index, ErrorCode::unstable_offset_commit);
    }
  }
}

void Offsets::store(const OffsetCommitKey& key, std::optional<OffsetCommitValue> value) {
  ByTopic& topics = groups_[key.group];
  ByPartition& partitions = topics[key.topic];
  if (value) {
    partitions[key.partition] = std::move(*value);
    return;
  }
  partitions.erase(key.partition);
  if (partitions.empty()) topics.erase(key.topic);
  if (topics.empty()) groups_.erase(key.group);
}

std::optional<Topics::Topic> Offsets::resolve(const std::string& name, Uuid id, int16_t version) const {
  return version >= first_version_with_topic_ids ? topics_.with_id(id) : topics_.named(name);
}

ErrorCode Offsets::check(const std::optional<Topics::Topic>& topic, int16_t version,
                         const OffsetCommitRequest::OffsetCommitRequestPartition& partition) const {
  if (!topic && version >= first_version_with_topic_ids) return ErrorCode::unknown_topic_id;
  if (!topic || partition.partition_index < 0 || partition.partition_index >= topic->partitions) {
    return ErrorCode::unknown_topic_or_partition;
  }
  if (partition.committed_metadata && utf16_length(*partition.committed_metadata) > max_metadata_bytes_) {
    return ErrorCode::offset_metadata_too_large;
  }
  return ErrorCode::none;
}

void Offsets::commit(OffsetCommitRequest request, int16_t version,
                     runtime::Callback<OffsetCommitResponse> reply, Producer producer) {
  const int64_t now_ms = shard_.loop().wall_time_ms();
  const int64_t expiry_ms =
      request.retention_time_ms < 0 ? -1 : now_ms + std::min(request.retention_time_ms, INT64_MAX - now_ms);
  OffsetCommitResponse response;
  std::vector<Entry> entries;
  std::vector<StateRecord> records;
  size_t size = 0;
  for (auto& asked : request.topics) {
    const auto topic = resolve(asked.name, asked.topic_id, version);
    response.topics.push_back({.name = asked.name, .topic_id = asked.topic_id});
    for (auto& partition : asked.partitions) {
      const ErrorCode error = check(topic, version, partition);
      response.topics.back().partitions.push_back({partition.partition_index, error});
      // Each record repeats the group's id, so a request can be far smaller than its records.
      if (error != ErrorCode::none || size > shard_.largest_write()) continue;
      entries.emplace_back(
          OffsetCommitKey{request.group_id, std::string(topic->name), partition.partition_index},
          OffsetCommitValue{
              .offset = partition.committed_offset,
              .leader_epoch = partition.committed_leader_epoch,
              .metadata = std::move(partition.committed_metadata).value_or(""),
              .commit_timestamp = partition.commit_timestamp < 0 ? now_ms : partition.commit_timestamp,
              .expire_timestamp = expiry_ms,
              .topic_id = topic->id});
      records.push_back(record_of(entries.back().first, entries.back().second));
      size += records.back().key.size() + records.back().value->size();
    }
  }
  if (records.empty()) return reply(std::move(response));
  if (const ErrorCode error = producer.id.known() ? shard_.write(records, producer) : shard_.write(records);
      error != ErrorCode::none) {
    fail_accepted(response,
                  error == ErrorCode::message_too_large ? ErrorCode::invalid_commit_offset_size : error);
    return reply(std::move(response));
  }
  under_way_.push_back(std::move(entries));
  shard_.after_commit(
      [this, producer, response = std::move(response), reply = std::move(reply)](ErrorCode error) mutable {
        for (auto& [key, value] : under_way_.front()) {
          if (error != ErrorCode::none || vanished(key.topic, value)) continue;
          producer.id.known() ? hold(producer.id, key, std::move(value)) : set(key, std::move(value));
        }
        under_way_.pop_front();
        fail_accepted(response, error);
        reply(std::move(response));
      });
}

std::set<TopicPartition> Offsets::being_committed(const std::string& group_id) const {
  std::set<TopicPartition> partitions;
  for (const std::vector<Entry>& entries : under_way_) {
    if (entries.front().first.group != group_id) continue;
    for (const auto& [key, value] : entries) partitions.insert({key.topic, key.partition});
  }
  for (auto held = held_.lower_bound({group_id, {}}); held != held_.end() && held->first.first == group_id;
       ++held)
    partitions.insert(held->first.second);
  return partitions;
}

void Offsets::remove(const std::vector<OffsetCommitKey>& keys) {
  for (const OffsetCommitKey& key : keys) {
    const StateRecord tombstone{.key = encode_key(RecordKind::offset, key)};
    shard_.write_or_reload({&tombstone, 1});
  }
  shard_.after_commit([this, keys](ErrorCode error) {
    if (error != ErrorCode::none) return;
    for (const OffsetCommitKey& key : keys) set(key, std::nullopt);
  });
}

void Offsets::remove_group(const std::string& group_id, const std::optional<std::set<TopicPartition>>& only) {
  std::set<TopicPartition> all = being_committed(group_id);
  if (const ByTopic* topics = find_in(&groups_, group_id)) {
    for (const auto& [name, partitions] : *topics) {
      for (const auto& [index, value] : partitions) all.insert({name, index});
    }
  }
  std::vector<OffsetCommitKey> keys;
  for (const TopicPartition& each : all) {
    if (!only || only->contains(each)) keys.push_back({group_id, each.topic, each.partition});
  }
  remove(keys);
}

bool Offsets::expire(const std::string& group_id, const Retention& retention, int64_t retention_ms) {
  const int64_t now_ms = shard_.loop().wall_time_ms();
  std::vector<OffsetCommitKey> keys;
  size_t count = 0;
  if (const ByTopic* topics = find_in(&groups_, group_id)) {
    for (const auto& [name, partitions] : *topics) {
      count += partitions.size();
      if (retention.keeps(name)) continue;
      for (const auto& [index, value] : partitions) {
        const bool due =
            value.expire_timestamp >= 0
                ? value.expire_timestamp <= now_ms
                : retention.empty_since_ms.value_or(value.commit_timestamp) <= now_ms - retention_ms;
        if (due) keys.push_back({group_id, name, index});
      }
    }
  }
  if (keys.empty()) return count == 0;
  // A tombstone would undo a newer commit.
  const std::set<TopicPartition> renewed = being_committed(group_id);
  std::erase_if(keys,
                [&](const OffsetCommitKey& key) { return renewed.contains({key.topic, key.partition}); });
  remove(keys);
  return keys.size() == count;
}

// Older records do not say which topic of that name they meant.
bool Offsets::vanished(std::string_view topic, const OffsetCommitValue& value) const {
  if (value.topic_id.is_zero()) return false;
  const auto current = topics_.named(topic);
  return !current || current->id != value.topic_id;
}

Offsets::FetchResponse Offsets::fetch(const FetchRequest& request, int16_t version) const {
  FetchResponse response{.group_id = request.group_id};
  const ByTopic* offsets = find_in(&groups_, request.group_id);
  if (!request.topics) {
    if (offsets != nullptr) fetch_all(*offsets, version, response);
    return response;
  }
  const bool by_id = version >= first_version_with_topic_ids;
  for (const auto& asked : *request.topics) {
    const auto topic = resolve(asked.name, asked.topic_id, version);
    const ByPartition* partitions = find_in(offsets, topic ? topic->name : asked.name);
    const ErrorCode error = by_id && !topic ? ErrorCode::unknown_topic_id : ErrorCode::none;
    response.topics.push_back({.name = asked.name, .topic_id = asked.topic_id});
    for (const int32_t index : asked.partition_indexes) {
      const OffsetCommitValue* value = find_in(partitions, index);
      response.topics.back().partitions.push_back(value == nullptr ? not_committed(index, error)
                                                                   : fetched(index, *value));
    }
  }
  return response;
}

void Offsets::fetch_all(const ByTopic& offsets, int16_t version, FetchResponse& response) const {
  for (const auto& [name, partitions] : offsets) {
    const auto topic = topics_.named(name);
    if (!topic && version >= first_version_with_topic_ids) continue;
    response.topics.push_back({.name = name, .topic_id = topic ? topic->id : Uuid()});
    for (const auto& [index, value] : partitions)
      response.topics.back().partitions.push_back(fetched(index, value));
  }
}

void Offsets::remove_topic(const std::string& name, Uuid id) {
  std::vector<OffsetCommitKey> keys;
  for (const auto& [group, topics] : groups_) {
    const ByPartition* partitions = find_in(&topics, name);
    if (partitions == nullptr) continue;
    for (const auto& [index, value] : *partitions) {
      if (value.topic_id.is_zero() || value.topic_id == id) keys.push_back({group, name, index});
    }
  }
  forget(keys);
}

void Offsets::remove_vanished_topics() {
  std::vector<OffsetCommitKey> keys;
  for (const auto& [group, topics] : groups_) {
    for (const auto& [name, partitions] : topics) {
      for (const auto& [index, value] : partitions) {
        if (vanished(name, value)) keys.push_back({group, name, index});
      }
    }
  }
  forget(keys);
}

// At once, since a topic of the same name may already exist.
void Offsets::forget(const std::vector<OffsetCommitKey>& keys) {
  for (const OffsetCommitKey& key : keys) {
    const StateRecord tombstone{.key = encode_key(RecordKind::offset, key)};
    // Should this fail, the next load finds that the topic has vanished.
    std::ignore = shard_.write({&tombstone, 1});
    set(key, std::nullopt);
  }
}

std::vector<std::string> Offsets::group_ids() const {
  std::vector<std::string> ids;
  for (const auto& [id, topics] : groups_) ids.push_back(id);
  return ids;
}

}  // namespace skidway::coordinator
