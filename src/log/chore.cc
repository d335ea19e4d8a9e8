#include "log/chore.h"

#include "log/log.h"

namespace skidway::log {
namespace {

using runtime::Task;

Result<> revoked() { return fail(Failure::closed, "the log was closed or truncated meanwhile"); }

}  // namespace

Chore::~Chore() {
  if (log_ != nullptr) log_->end_chore();
}

template <class Begin>
Task<Result<>> Chore::await(Begin begin) {
  if (log_ == nullptr) co_return revoked();
  const runtime::Future<Result<>> outcome;
  waiter_ = outcome.callback();
  begin();
  Result<> result = co_await outcome;
  co_return log_ == nullptr ? revoked() : std::move(result);
}

// In a later turn, so that whoever waits may call the log, or end the chore.
void Chore::answer(Result<> outcome) {
  if (!waiter_) return;
  loop_.post([waiter = std::exchange(waiter_, nullptr), outcome = std::move(outcome)]() mutable {
    waiter(std::move(outcome));
  });
}

void Chore::revoke() {
  log_ = nullptr;
  answer(revoked());
}

Task<Result<>> Chore::run(Work work) {
  return await([this, work = std::move(work)]() mutable {
    log_->change_files_once(std::move(work),
                            [log = log_](Result<> outcome) { log->answer_chore(std::move(outcome)); });
  });
}

Task<Result<>> Chore::install(Replacement replacement) {
  return await([this, replacement = std::move(replacement)] { log_->install(replacement); });
}

Task<Result<>> Chore::mark(Marks marks) {
  return await([this, marks]() mutable {
    marks.start = log_->marks_.start;
    log_->marks_ = marks;
    log_->checkpoint(
        [waiter = std::exchange(waiter_, nullptr)](Result<> outcome) mutable { waiter(std::move(outcome)); });
  });
}

void Chore::forget_indexes(Offset base_offset) {
  if (log_ == nullptr) return;
  log_->archive_.forget_indexes(base_offset);
  log_->surveyed_below_ = std::min(log_->surveyed_below_, base_offset);
}

}  // namespace skidway::log
