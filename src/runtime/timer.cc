#include "runtime/timer.h"

#include <tuple>

#include "runtime/loop.h"

namespace skidway::runtime {

void Timer::start(Duration delay, Job job) { start_at(loop_.now() + delay, std::move(job)); }

void Timer::start_at(Instant deadline, Job job) {
  cancel();
  deadline_ = deadline;
  job_ = std::move(job);
  loop_.timers().insert(*this);
}

void Timer::cancel() {
  if (!pending()) return;
  loop_.timers().remove(*this);
  // The job may own this timer, so it is destroyed last.
  const Job dropped = std::exchange(job_, nullptr);
}

std::optional<Instant> TimerQueue::next_deadline() const {
  if (heap_.empty()) return std::nullopt;
  return heap_.front()->deadline_;
}

void TimerQueue::fire_due(Instant now) {
  const uint64_t started_before = next_sequence_;
  while (!heap_.empty() && heap_.front()->deadline_ <= now && heap_.front()->sequence_ < started_before) {
    Timer& timer = *heap_.front();
    remove(timer);
    std::exchange(timer.job_, nullptr)();
  }
}

void TimerQueue::insert(Timer& timer) {
  timer.sequence_ = next_sequence_++;
  heap_.push_back(&timer);
  settle(timer, heap_.size() - 1);
}

void TimerQueue::remove(Timer& timer) {
  const size_t vacated = std::exchange(timer.position_, Timer::idle);
  Timer& last = *heap_.back();
  heap_.pop_back();
  if (&last != &timer) settle(last, vacated);
}

// Moves `timer` up or down from the vacant `position` to where it belongs.
void TimerQueue::settle(Timer& timer, size_t position) {
  while (position > 0 && earlier(timer, *heap_[(position - 1) / 2])) {
    place(*heap_[(position - 1) / 2], position);
    position = (position - 1) / 2;
  }
  for (size_t child = 2 * position + 1; child < heap_.size(); child = 2 * position + 1) {
    if (child + 1 < heap_.size() && earlier(*heap_[child + 1], *heap_[child])) ++child;
    if (!earlier(*heap_[child], timer)) break;
    place(*heap_[child], position);
    position = child;
  }
  place(timer, position);
}

void TimerQueue::place(Timer& timer, size_t position) {
  heap_[position] = &timer;
  timer.position_ = position;
}

bool TimerQueue::earlier(const Timer& left, const Timer& right) {
  return std::tie(left.deadline_, left.sequence_) < std::tie(right.deadline_, right.sequence_);
}

}  // namespace skidway::runtime
