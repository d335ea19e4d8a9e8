// A group whose members speak the protocol bare, each on a connection of its own. They fetch nothing and
// keep no timers, so the coordinator does only the work that is asked for. Any surprise ends the program.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "cli/brokers.h"

namespace skidway::bench {

using runtime::Task;

inline Task<> count_down(Task<> task, size_t& left, runtime::Job done) {
  co_await task;
  if (--left == 0) done();
}

// Runs `work(item)` for all items at once, and waits for the last.
template <class Items, class Work>
Task<> for_all(runtime::Loop& loop, Items& items, Work work) {
  const runtime::Future<> finished;
  size_t left = items.size();
  runtime::TaskScope scope;
  // Deferred, since a task must not end its own scope.
  for (auto& item : items)
    scope.spawn(count_down(work(item), left, [&] { loop.defer(finished.callback()); }));
  co_await finished;
}

class Group {
 public:
  // `pause` is how long members wait when they have nothing to do but to ask again.
  Group(cli::Brokers& brokers, const cli::Topic& topic, std::string id, bool classic, Duration pause)
      : brokers_(brokers), topic_(topic), id_(std::move(id)), classic_(classic), pause_(pause) {}

  // One after another, so that no listener's backlog overflows.
  Task<> connect(int members);
  // Those that are not in the group join, and all go on until each partition has one owner.
  Task<> settle();
  // A member leaves, and the group settles with a new one in its place.
  Task<> replace_member(int number);
  // Each member commits the offsets from 1 to `count` for its partitions, one request at a time.
  Task<> commit(int count);
  Task<> check_offsets(int count);

 private:
  struct Member {
    Member(runtime::Loop& loop, const Endpoint& coordinator) : client(loop, coordinator, "bench") {}

    rpc::Client client;
    std::string id;
    // Or its generation. Zero until it has joined.
    int32_t epoch = 0;
    std::vector<int32_t> partitions;
    bool owes_report = false;
  };

  Task<Endpoint> find_coordinator();
  Task<> ask_for_id(Member& member);
  Task<> follow_rebalance(Member& member);
  Task<> join_and_sync(Member& member);
  Task<> heartbeat(Member& member);
  Task<> commit(Member& member, int count);
  bool shares_are_settled() const;

  cli::Brokers& brokers_;
  const cli::Topic& topic_;
  std::string id_;
  bool classic_;
  Duration pause_;
  std::deque<Member> members_;
  // The classic generation that has all members, once its leader knows.
  int32_t full_generation_ = -1;
  bool changed_ = false;
};

}  // namespace skidway::bench
