// Keeps what the logs of one loop remember of producers within their share of the memory.

#include <algorithm>

#include "replication/replica_set.h"

namespace skidway::replication {
namespace {

// The logs are looked at each time that this part of the limit has been added.
constexpr size_t steps = 16;

}  // namespace

void ReplicaSet::note_new_producers(size_t count) {
  new_producers_ += count;
  if (new_producers_ > setup_.max_producers / steps && !producers_timer_.pending())
    producers_timer_.start(0ms, [this] { forget_excess_producers(); });
}

// Each log may keep an equal share, and leaves what it does not need to the others. So a flood in one
// partition costs the rest nothing.
void ReplicaSet::forget_excess_producers() {
  new_producers_ = 0;
  std::vector<log::ProducerState*> states;
  for_each([&](Partition& partition, Uuid /*directory*/) {
    if (log::ProducerState* state = partition.log().producers()) states.push_back(state);
  });
  std::ranges::stable_sort(states, {}, &log::ProducerState::size);
  size_t room = setup_.max_producers - setup_.max_producers / steps;
  size_t forgotten = 0;
  for (size_t i = 0; i < states.size(); ++i) {
    const size_t before = states[i]->size();
    const size_t share = std::min(before, room / (states.size() - i));
    states[i]->shrink_to(share);
    forgotten += before - states[i]->size();
    room -= share;
  }
  if (forgotten == 0) return;
  loop_.logger("replication")
      .warning(
          "Forgot the {} producers that have been silent longest, to stay within memory.budget.bytes. Look "
          "for a client that makes a new producer for every few records",
          forgotten);
}

}  // namespace skidway::replication
