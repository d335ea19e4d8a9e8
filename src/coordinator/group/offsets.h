// The offsets that the groups of one shard have committed. An offset is seen only once its record has
// committed, and its transaction if it has one, and only for as long as the topic that it was committed for
// exists. Of the records of a key that count, the last in the log wins, as it does in compaction.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "coordinator/group/group.h"
#include "coordinator/group/topics.h"
#include "coordinator/shard.h"
#include "protocol/messages/offset_commit_key.h"
#include "protocol/messages/offset_commit_request.h"
#include "protocol/messages/offset_commit_response.h"
#include "protocol/messages/offset_commit_value.h"
#include "protocol/messages/offset_fetch_request.h"
#include "protocol/messages/offset_fetch_response.h"

namespace skidway::coordinator {

// Gives every partition of the request the same error.
protocol::OffsetCommitResponse refuse_commit(const protocol::OffsetCommitRequest& request, ErrorCode error);

class Offsets {
 public:
  using FetchRequest = protocol::OffsetFetchRequest::OffsetFetchRequestGroup;
  using FetchResponse = protocol::OffsetFetchResponse::OffsetFetchResponseGroup;

  Offsets(Shard& shard, const Topics& topics, int32_t max_metadata_bytes)
      : shard_(shard), topics_(topics), max_metadata_bytes_(max_metadata_bytes) {}

  void set(const protocol::OffsetCommitKey& key, std::optional<protocol::OffsetCommitValue> value);
  // Until the producer's transaction ends.
  void hold(ProducerId producer, const protocol::OffsetCommitKey& key, protocol::OffsetCommitValue value);
  void end_transaction(ProducerId producer, bool commit);
  // The request has been admitted by its group. The producer is unknown outside a transaction.
  void commit(protocol::OffsetCommitRequest request, int16_t version,
              runtime::Callback<protocol::OffsetCommitResponse> reply, Producer producer = {});
  FetchResponse fetch(const FetchRequest& request, int16_t version) const;
  // Puts an error in the place of each offset that an open transaction may yet change.
  void hide_unstable(FetchResponse& response) const;

  // These take effect when their records commit, and so after any commit that is under way. The shard must be
  // writable.
  void remove_group(const std::string& group_id, const std::optional<std::set<TopicPartition>>& only = {});
  // Removes what has had its time. Returns whether that is all that the group has.
  bool expire(const std::string& group_id, const Retention& retention, int64_t retention_ms);

  void remove_topic(const std::string& name, Uuid id);
  // For the topics that were deleted while nobody coordinated these groups.
  void remove_vanished_topics();

  bool has_group(const std::string& group_id) const { return groups_.contains(group_id); }
  std::vector<std::string> group_ids() const;

 private:
  using ByPartition = std::map<int32_t, protocol::OffsetCommitValue>;
  using ByTopic = std::map<std::string, ByPartition, std::less<>>;
  using Entry = std::pair<protocol::OffsetCommitKey, protocol::OffsetCommitValue>;

  using HeldKey = std::pair<std::string, TopicPartition>;
  using Held = std::pair<ProducerId, protocol::OffsetCommitValue>;

  void store(const protocol::OffsetCommitKey& key, std::optional<protocol::OffsetCommitValue> value);
  std::optional<Topics::Topic> resolve(const std::string& name, Uuid id, int16_t version) const;
  ErrorCode check(const std::optional<Topics::Topic>& topic, int16_t version,
                  const protocol::OffsetCommitRequest::OffsetCommitRequestPartition& partition) const;
  bool vanished(std::string_view topic, const protocol::OffsetCommitValue& value) const;
  void fetch_all(const ByTopic& offsets, int16_t version, FetchResponse& response) const;
  void remove(const std::vector<protocol::OffsetCommitKey>& keys);
  void forget(const std::vector<protocol::OffsetCommitKey>& keys);
  std::set<TopicPartition> being_committed(const std::string& group_id) const;

  Shard& shard_;
  const Topics& topics_;
  int32_t max_metadata_bytes_;
  std::map<std::string, ByTopic> groups_;
  // Commits whose records are written and not yet committed, the oldest first.
  std::deque<std::vector<Entry>> under_way_;
  // The commits of open transactions, in the order of their records.
  std::map<HeldKey, std::vector<Held>> held_;
  std::map<ProducerId, std::set<HeldKey>> held_by_;
};

}  // namespace skidway::coordinator
