#include "replication/fetch_sessions.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "log/verification.h"
#include "replication/fetch_shard.h"

namespace skidway::replication {
namespace {

using protocol::FetchRequest;
using protocol::FetchResponse;

constexpr int32_t opening_epoch = 0;
constexpr int32_t no_session_epoch = -1;
constexpr int16_t first_version_with_topic_ids = 13;
constexpr size_t most_partitions_in_session = 200'000;
constexpr Duration longest_idle = 2min;

// Records from far behind the tail, and their place in a response.
struct ColdRead {
  size_t topic = 0;
  size_t partition = 0;
  log::Records records;
  ErrorCode damage_error = ErrorCode::none;
  ReplicaSet* home = nullptr;
  TopicPartition name;
  bool damaged = false;
};

void report_damage(const ColdRead& read) {
  read.home->loop().post([home = read.home, name = read.name, segment = read.records.first_offset] {
    const Partition* partition = home->find(name.topic, name.partition);
    if (partition != nullptr && !partition->stopped()) partition->log().suspect(segment);
  });
}

// The pool checks what has lain on the disk, and so also keeps the loop that sends it from waiting for that.
void reply_when_checked(runtime::Loop& loop, std::vector<ColdRead> cold, FetchResponse response,
                        runtime::Callback<FetchResponse> reply) {
  if (cold.empty()) return reply(std::move(response));
  loop.compute(
      [cold = std::move(cold)]() mutable {
        for (ColdRead& read : cold) read.damaged = log::drop_damaged(read.records);
        return std::move(cold);
      },
      [response = std::move(response), reply = std::move(reply)](std::vector<ColdRead> checked) mutable {
        for (ColdRead& read : checked) {
          FetchResponse::PartitionData& data = response.responses[read.topic].partitions[read.partition];
          if (read.damaged) report_damage(read);
          if (read.damaged && read.records.batches.empty()) data.error_code = read.damage_error;
          data.records = std::move(read.records.batches);
        }
        reply(std::move(response));
      });
}

}  // namespace

class FetchSessions::Session : public std::enable_shared_from_this<Session> {
 public:
  Session(FetchSessions& owner, int32_t id, uint64_t passing_number)
      : id(id),
        owner_(owner),
        loop_(owner.local_.loop()),
        passing_number_(passing_number),
        shards_(owner.all_.size()),
        timer_(loop_) {}

  ~Session() {
    for (Shard& shard : shards_) {
      if (shard.remote) shard.loop->post([ending = std::move(shard.remote)] {});
    }
  }

  void start(FetchRequest request, int16_t version, runtime::Callback<FetchResponse> reply) {
    const std::shared_ptr<Session> self = shared_from_this();
    finish();
    reply_ = std::move(reply);
    used_at = loop_.now();
    by_id = version >= first_version_with_topic_ids;
    reader = version >= 15 ? Reader{request.replica_state.replica_id, request.replica_state.replica_epoch}
                           : Reader{request.replica_id};
    if (reader.id == NodeId()) reader.rack = std::move(request.rack_id);
    full_ = request.session_epoch <= opening_epoch;
    reader.committed_only = request.isolation_level == 1;
    max_bytes_ = std::clamp(request.max_bytes, 0, owner_.settings_.fetch_max_bytes);
    min_bytes_ = std::clamp<int64_t>(request.min_bytes, 0, std::max<int64_t>(max_bytes_, 1));
    ++round_;

    std::vector<FetchPoll> polls(shards_.size(), FetchPoll{round_, reader, min_bytes_, max_bytes_});
    take_changes(request, polls);
    needs_action_ = !unplaced_.empty();
    out_of_time_ = request.max_wait_ms <= 0 || entries_.empty();
    // One more than the shards, so that an offer from this loop cannot end the round before all are polled.
    awaited_ = 1;
    for (size_t home = 0; home < polls.size(); ++home) poll(home, std::move(polls[home]));
    --awaited_;
    if (finish_if_ready()) return;
    timer_.start(Millis(request.max_wait_ms), [this] {
      out_of_time_ = true;
      finish_if_ready();
    });
  }

  // Answers the request that is waiting, if there is one, with what there is.
  void finish() {
    if (!reply_) return;
    const std::shared_ptr<Session> self = shared_from_this();
    timer_.cancel();
    std::vector<ColdRead> cold;
    FetchResponse response = build_response(choose_reads(), cold);
    if (id == 0) owner_.passing_.erase(passing_number_);
    reply_when_checked(loop_, std::move(cold), std::move(response), std::exchange(reply_, nullptr));
  }

  size_t size() const { return entries_.size(); }
  bool waiting() const { return reply_ != nullptr; }

  const int32_t id;
  int32_t next_epoch = 1;
  bool by_id = false;
  Reader reader;
  std::string rights;
  Instant used_at;

 private:
  using Key = std::tuple<Uuid, int32_t, std::string>;

  struct Marks {
    static Marks of(const PartitionRead& read) {
      return {read.high_watermark, read.log_start_offset, read.compacted_by_all, read.last_stable_offset};
    }
    bool operator==(const Marks&) const = default;

    Offset high_watermark, log_start_offset, compacted_by_all{0}, last_stable_offset;
  };

  struct Entry {
    FetchPoll::Update wanted;
    std::optional<size_t> home;  // None while its topic id is unknown here.
                                 // The newest that were offered, and the last that were sent.
    Marks marks, sent_marks;
  };
  struct Shard {
    runtime::Loop* loop = nullptr;
    // Only one of the two is set. The remote one is touched only by jobs on its loop.
    std::unique_ptr<FetchShard> local;
    std::shared_ptr<FetchShard> remote;
    std::vector<std::pair<EntryId, PartitionRead>> reads;
    size_t bytes = 0;
  };
  using Reads = std::vector<std::pair<Entry*, PartitionRead>>;

  void take_changes(const FetchRequest& request, std::vector<FetchPoll>& polls) {
    for (const EntryId entry : std::exchange(unplaced_, {})) place(entries_.at(entry), polls);
    for (const auto& topic : request.topics) {
      for (const auto& partition : topic.partitions) {
        EntryId number = next_entry_++;
        if (id != 0)
          number =
              numbers_.try_emplace({topic.topic_id, partition.partition, topic.topic}, number).first->second;
        const auto [found, added] = entries_.try_emplace(number);
        FetchPoll::Update& wanted = found->second.wanted;
        if (added) wanted = {number, {topic.topic, partition.partition}, topic.topic_id};
        wanted.position = {partition.fetch_offset,       partition.current_leader_epoch,
                           partition.last_fetched_epoch, partition.partition_max_bytes,
                           partition.log_start_offset,   partition.compacted_offset};
        // A follower forgets what it was told when the epoch changes, or its replica moves.
        if (reader.is_follower()) found->second.sent_marks = {};
        place(found->second, polls);
      }
    }
    for (const auto& topic : request.forgotten_topics_data) {
      for (const int32_t partition : topic.partitions)
        forget({topic.topic_id, partition, topic.topic}, polls);
    }
  }

  void place(Entry& entry, std::vector<FetchPoll>& polls) {
    FetchPoll::Update& wanted = entry.wanted;
    if (!entry.home && by_id) {
      const metadata::Topic* topic = owner_.local_.image().topic(wanted.topic_id);
      if (topic == nullptr) {
        unplaced_.insert(wanted.entry);
        return;
      }
      wanted.name.topic = topic->name;
    }
    if (!entry.home) entry.home = home_of(wanted.name.topic, wanted.name.partition, polls.size());
    polls[*entry.home].updates.push_back(wanted);
  }

  void forget(const Key& key, std::vector<FetchPoll>& polls) {
    const auto number = numbers_.extract(key);
    if (!number) return;
    const auto entry = entries_.extract(number.mapped());
    if (const std::optional<size_t> home = entry.mapped().home) polls[*home].forgotten.push_back(entry.key());
    unplaced_.erase(entry.key());
    unsent_marks_.erase(entry.key());
  }

  void poll(size_t home, FetchPoll poll) {
    Shard& shard = shards_[home];
    if (shard.loop == nullptr) {
      if (poll.updates.empty()) return;
      open_shard(home);
    }
    ++awaited_;
    if (shard.local) return shard.local->poll(std::move(poll));
    // The job that ends the shard is posted after this one, so the pointer holds.
    shard.loop->post(
        [remote = shard.remote.get(), poll = std::move(poll)]() mutable { remote->poll(std::move(poll)); });
  }

  void open_shard(size_t home) {
    Shard& shard = shards_[home];
    ReplicaSet& replicas = *owner_.all_[home];
    shard.loop = &replicas.loop();
    auto receive = [weak = weak_from_this(), home](FetchOffer offer) {
      if (const std::shared_ptr<Session> self = weak.lock()) self->on_offer(home, std::move(offer));
    };
    if (shard.loop == &loop_) {
      shard.local = std::make_unique<FetchShard>(replicas, std::move(receive));
      return;
    }
    shard.remote = std::make_shared<FetchShard>(replicas, [&loop = loop_, receive](FetchOffer offer) {
      runtime::return_to(loop, receive)(std::move(offer));
    });
  }

  void on_offer(size_t home, FetchOffer offer) {
    const bool in_time = reply_ && offer.round == round_;
    Shard& shard = shards_[home];
    if (in_time) {
      shard.reads.clear();
      shard.bytes = 0;
    }
    for (auto& [number, read] : offer.reads) {
      const auto entry = entries_.find(number);
      if (entry == entries_.end()) continue;
      const bool must_be_sent = read.needs_action() || !read.records.batches.empty();
      if (!read.needs_action()) entry->second.marks = Marks::of(read);
      if (in_time && must_be_sent) {
        needs_action_ |= read.needs_action();
        shard.bytes += read.records.batches.size();
        shard.reads.emplace_back(number, std::move(read));
      } else if (entry->second.marks != entry->second.sent_marks) {
        unsent_marks_.insert(number);
        marks_are_awaited_ |= read.marks_are_awaited;
      }
    }
    if (!in_time) return;
    if (offer.first) --awaited_;
    finish_if_ready();
  }

  bool finish_if_ready() {
    size_t bytes = 0;
    for (const Shard& shard : shards_) bytes += shard.bytes;
    const bool urgent = needs_action_ || marks_are_awaited_ || out_of_time_;
    if (awaited_ > 0 || (bytes < min_bytes_ && !urgent)) return false;
    finish();
    return true;
  }

  // What the response will say, by entry. Each shard has read up to the whole limit, so some records may not
  // fit.
  Reads choose_reads() {
    const auto by_entry = [](const auto& read) { return read.first->wanted.entry; };
    Reads reads;
    for (size_t i = 0; i < shards_.size(); ++i) {
      Shard& shard = shards_[(round_ + i) % shards_.size()];
      for (auto& [number, read] : shard.reads) reads.emplace_back(&entries_.at(number), std::move(read));
      shard.reads.clear();
      shard.bytes = 0;
    }
    if (full_) std::ranges::sort(reads, {}, by_entry);
    size_t bytes = 0;
    for (auto& [entry, read] : reads) {
      const size_t size = read.records.batches.size();
      const bool fits =
          bytes + size <= max_bytes_ && std::cmp_less_equal(size, entry->wanted.position.max_bytes);
      if (bytes > 0 && !fits) {
        read.records = {};
        read.aborted.clear();
      }
      bytes += read.records.batches.size();
    }
    for (const EntryId number : unplaced_)
      reads.emplace_back(&entries_.at(number), PartitionRead{ErrorCode::unknown_topic_id});
    const auto add_marks = [&](Entry& entry) {
      reads.emplace_back(
          &entry, PartitionRead{ErrorCode::none, entry.marks.high_watermark, entry.marks.log_start_offset,
                                entry.marks.compacted_by_all, entry.marks.last_stable_offset});
    };
    if (full_) {
      for (auto& [number, entry] : entries_) add_marks(entry);
    } else {
      for (const EntryId number : unsent_marks_) add_marks(entries_.at(number));
    }
    unsent_marks_.clear();
    marks_are_awaited_ = false;
    std::ranges::stable_sort(reads, {}, by_entry);
    const auto repeated = std::ranges::unique(reads, {}, by_entry);
    reads.erase(repeated.begin(), repeated.end());
    return reads;
  }

  FetchResponse build_response(Reads reads, std::vector<ColdRead>& cold) const {
    FetchResponse response{.session_id = id};
    for (auto& [entry, read] : reads) {
      const FetchPoll::Update& wanted = entry->wanted;
      if (response.responses.empty() || response.responses.back().topic_id != wanted.topic_id ||
          response.responses.back().topic != wanted.name.topic) {
        response.responses.push_back({wanted.name.topic, wanted.topic_id});
      }
      entry->sent_marks = Marks::of(read);
      auto& data = response.responses.back().partitions.emplace_back();
      data.partition_index = wanted.name.partition;
      data.error_code = read.error;
      data.high_watermark = read.high_watermark;
      data.last_stable_offset = read.last_stable_offset;
      data.log_start_offset = read.log_start_offset;
      if (read.diverging) data.diverging_epoch = {read.diverging->epoch, read.diverging->end_offset};
      if (!reader.committed_only) data.aborted_transactions.reset();
      for (const log::AbortedTransaction& aborted : read.aborted)
        data.aborted_transactions->push_back({aborted.producer, aborted.first_offset});
      data.compacted_by_all = read.compacted_by_all;
      data.preferred_read_replica = read.nearer_replica;
      if (read.records.cold && !read.records.batches.empty()) {
        cold.push_back({response.responses.size() - 1, response.responses.back().partitions.size() - 1,
                        std::move(read.records), read.damage_error, owner_.all_[*entry->home], wanted.name});
      } else {
        data.records = std::move(read.records.batches);
      }
    }
    return response;
  }

  FetchSessions& owner_;
  runtime::Loop& loop_;
  uint64_t passing_number_;
  std::map<EntryId, Entry> entries_;
  std::map<Key, EntryId> numbers_;
  std::set<EntryId> unplaced_, unsent_marks_;
  // Some of the unsent ones. They may have been offered between two requests.
  bool marks_are_awaited_ = false;
  EntryId next_entry_ = 0;
  std::vector<Shard> shards_;

  // The request that is waiting.
  runtime::Callback<FetchResponse> reply_;
  uint64_t round_ = 0;
  size_t min_bytes_ = 0;
  size_t max_bytes_ = 0;
  int awaited_ = 0;
  bool full_ = false;

  bool needs_action_ = false;
  bool out_of_time_ = false;
  runtime::Timer timer_;
};

FetchSessions::FetchSessions(ReplicaSet& local, std::span<ReplicaSet* const> all,
                             const config::Settings& settings)
    : local_(local), all_(all), settings_(settings), sweep_(local.loop()) {}

FetchSessions::~FetchSessions() = default;

void FetchSessions::fetch(FetchRequest request, int16_t version, runtime::Callback<FetchResponse> reply,
                          std::string rights) {
  if (request.session_epoch == opening_epoch || request.session_epoch == no_session_epoch) {
    const bool follower = request.replica_id.known() || request.replica_state.replica_id.known();
    const std::shared_ptr<Session> session = open(request.session_epoch == opening_epoch, follower);
    session->rights = std::move(rights);
    return session->start(std::move(request), version, std::move(reply));
  }
  if (const auto kept = kept_.find(request.session_id);
      kept != kept_.end() &&
      (kept->second->size() > most_partitions_in_session || kept->second->rights != rights)) {
    drop(request.session_id);
  }
  const auto found = kept_.find(request.session_id);
  if (found == kept_.end()) return reply({.error_code = ErrorCode::fetch_session_id_not_found});
  Session& session = *found->second;
  if (request.session_epoch != session.next_epoch)
    return reply({.error_code = ErrorCode::invalid_fetch_session_epoch});
  if (session.by_id != (version >= first_version_with_topic_ids)) {
    return reply({.error_code = ErrorCode::fetch_session_topic_id_error});
  }
  session.next_epoch = session.next_epoch == INT32_MAX ? 1 : session.next_epoch + 1;
  session.start(std::move(request), version, std::move(reply));
}

std::shared_ptr<FetchSessions::Session> FetchSessions::open(bool wants_to_stay, bool for_follower) {
  if (!wants_to_stay || !make_room(for_follower)) {
    const uint64_t number = next_passing_++;
    return passing_[number] = std::make_shared<Session>(*this, 0, number);
  }
  // See `loop_of`.
  const size_t loop_number = std::ranges::find(all_, &local_) - all_.begin();
  int32_t id = 0;
  while (id == 0 || kept_.contains(id)) {
    id = static_cast<int32_t>(local_.loop().random().below(INT32_MAX / all_.size()) * all_.size() +
                              loop_number);
  }
  if (!sweep_.pending()) sweep_.start(longest_idle, [this] { drop_idle(); });
  return kept_[id] = std::make_shared<Session>(*this, id, 0);
}

// Followers' sessions are few and matter most, so each may push out the consumer's that was used longest ago.
bool FetchSessions::make_room(bool for_follower) {
  const size_t slots = (settings_.max_incremental_fetch_session_cache_slots + all_.size() - 1) / all_.size();
  if (kept_.size() < slots) return true;
  if (!for_follower || kept_.empty()) return false;
  const auto oldest = std::ranges::min_element(kept_, {}, [](const auto& kept) {
    return std::pair(kept.second->reader.is_follower(), kept.second->used_at);
  });
  drop(oldest->first);
  return true;
}

void FetchSessions::drop(int32_t id) {
  if (const auto dropped = kept_.extract(id)) dropped.mapped()->finish();
}

void FetchSessions::drop_idle() {
  std::erase_if(kept_, [&](const auto& kept) {
    return !kept.second->waiting() && local_.loop().now() - kept.second->used_at >= longest_idle;
  });
  if (!kept_.empty()) sweep_.start(longest_idle, [this] { drop_idle(); });
}

}  // namespace skidway::replication
