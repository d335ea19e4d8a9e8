#include "replication/housekeeper.h"

#include <algorithm>

#include "log/cleanup.h"
#include "log/compaction.h"
#include "log/folder.h"
#include "log/verification.h"

namespace skidway::replication {
namespace {

using runtime::Task;

constexpr Duration shortest_pause = 10ms;
constexpr Duration first_pause_after_failure = 5s;
constexpr Duration longest_pause_after_failure = 1h;
constexpr size_t scrub_piece_bytes = 1 << 20;

std::optional<log::CompactionNeed> need_of(const Partition& replica, int64_t now_ms) {
  if (replica.stopped() || !replica.settings().cleanup_compact) return std::nullopt;
  return log::compaction_need(replica.log(), replica.settings(), replica.last_stable_offset(),
                              replica.compacted_by_all(), now_ms);
}

}  // namespace

Housekeeper::Housekeeper(ReplicaSet& replicas, const config::Settings& settings, size_t loops)
    : replicas_(replicas),
      loop_(replicas.loop()),
      log_(loop_.logger("log")),
      given_(settings),
      loops_(loops),
      mender_(replicas, settings) {
  tasks_.spawn(keep_retaining());
  if (settings.log_cleaner_enable) tasks_.spawn(keep_compacting());
  tasks_.spawn(keep_scrubbing());
  tasks_.spawn(keep_expiring_producers());
}

// Until the metadata has come, nothing is known of their settings.
std::vector<Housekeeper::Replica> Housekeeper::replicas() const {
  std::vector<Replica> all;
  if (!replicas_.image().offset.known()) return all;
  replicas_.for_each(
      [&](Partition& replica, Uuid /*directory*/) { all.push_back(replica.shared_from_this()); });
  return all;
}

Task<bool> Housekeeper::surveyed(Replica replica) {
  if (replica->stopped()) co_return false;
  const runtime::Future<> done;
  replica->log().survey(done.callback());
  co_await done;
  co_return !replica->stopped() && !replica->log().failure();
}

Task<> Housekeeper::keep_retaining() {
  co_await runtime::sleep(loop_, given_.log_initial_task_delay);
  while (true) {
    for (const Replica& replica : replicas()) {
      if (!co_await surveyed(replica) || !replica->settings().cleanup_delete) continue;
      const Offset start = log::start_after_retention(replica->log(), replica->settings(),
                                                      replica->high_watermark(), loop_.wall_time_ms());
      if (start <= replica->log().start_offset()) continue;
      log_.info("Retention removes the records of {} below offset {}", replica->name(), start);
      replica->raise_start(start);
    }
    co_await runtime::sleep(loop_,
                            std::max<Duration>(settings().log_retention_check_interval, shortest_pause));
  }
}

Task<> Housekeeper::keep_expiring_producers() {
  while (true) {
    co_await runtime::sleep(loop_,
                            std::max<Duration>(given_.producer_id_expiration_check_interval, shortest_pause));
    for (const Replica& replica : replicas()) replica->log().expire_producers();
  }
}

// In rounds, the most urgent first, so that a busy log cannot keep the others waiting.
Task<> Housekeeper::keep_compacting() {
  for (bool worked = false;;) {
    co_await runtime::sleep(
        loop_, std::max<Duration>(worked ? 0ms : settings().log_cleaner_backoff, shortest_pause));
    std::multimap<double, Replica, std::greater<>> due;
    for (const Replica& replica : replicas()) {
      if (!replica->settings().cleanup_compact || !co_await surveyed(replica)) continue;
      if (const auto need = need_of(*replica, loop_.wall_time_ms())) due.emplace(need->urgency, replica);
    }
    worked = false;
    for (const auto& entry : due) worked = co_await compact(entry.second) || worked;
    std::erase_if(setbacks_, [this](const auto& setback) {
      return replicas_.image().topic(setback.first.first) == nullptr;
    });
  }
}

Task<bool> Housekeeper::compact(Replica replica) {
  const std::pair key(replica->topic_id(), replica->name().partition);
  if (setbacks_.contains(key) && loop_.now() < setbacks_[key].retry_at) co_return false;
  const std::optional<log::CompactionNeed> need = need_of(*replica, loop_.wall_time_ms());
  std::unique_ptr<log::Chore> chore = need ? replica->log().begin_chore(need->end) : nullptr;
  if (!chore) co_return false;

  const log::CompactionOptions options{
      .settings = replica->settings(),
      .end = need->end,
      .settled = replica->compacted_by_all(),
      .key_map_bytes = static_cast<size_t>(settings().log_cleaner_dedupe_buffer_size) / loops_,
      .key_map_load_factor = settings().log_cleaner_io_buffer_load_factor,
      .bytes_per_second = settings().log_cleaner_io_max_bytes_per_second / static_cast<double>(loops_)};
  const Instant began = loop_.now();
  const Result<log::CompactionReport> report = co_await log::compact(std::move(chore), options);
  if (report) {
    setbacks_.erase(key);
    log_.info("Compacted {} up to offset {}, from {} to {} bytes, in {} ms", replica->name(), report->end,
              report->bytes_before, report->bytes_after, to_millis(loop_.now() - began));
  } else if (report.error().kind != Failure::closed) {
    Setback& setback = setbacks_[key];
    setback.pause = std::clamp(2 * setback.pause, first_pause_after_failure, longest_pause_after_failure);
    setback.retry_at = loop_.now() + setback.pause;
    log_.error("Cannot compact {}, and will try again in {} s: {}", replica->name(),
               to_millis(setback.pause) / 1000, report.error().message);
  }
  co_return report.has_value();
}

// It starts anywhere, so that a node which is often restarted still gets to every log.
Task<> Housekeeper::keep_scrubbing() {
  while (true) {
    co_await runtime::sleep(loop_, std::max<Duration>(settings().log_scrub_interval, shortest_pause));
    const std::vector<Replica> all = replicas();
    const size_t first = loop_.random().below(all.size() + 1);
    for (size_t i = 0; i < all.size(); ++i) co_await scrub(all[(first + i) % all.size()]);
  }
}

// It holds nothing still, so what it finds is only a suspicion.
Task<> Housekeeper::scrub(Replica replica) {
  if (replica->stopped()) co_return;
  const std::vector<log::SegmentSummary> segments = replica->log().summaries();
  const Offset log_end = replica->log().end_offset();
  const size_t first = loop_.random().below(segments.size());
  for (size_t step = 0; step < segments.size() && !replica->stopped(); ++step) {
    const size_t i = (first + step) % segments.size();
    const Offset base = segments[i].base_offset;
    const Offset end = i + 1 < segments.size() ? segments[i + 1].base_offset : log_end;
    const log::Log& log = replica->log();
    if (end <= std::max(base, log.start_offset()) || end > log.written_offset()) continue;
    const log::BatchRange range{0, i + 1 < segments.size() ? UINT32_MAX : segments[i].size, base, end};
    const auto inspection = std::make_shared<log::Inspection>(
        loop_.disk(), log::offset_file(log.folder(), base, ".log"), range, log.may_have_gaps(base));
    while (!inspection->done()) {
      const auto rate =
          static_cast<double>(settings().log_scrub_bytes_per_second) / static_cast<double>(loops_);
      if (rate == 0 || replica->stopped()) co_return;
      log::Pace pace(loop_, rate);
      auto piece = [inspection] {
        const uint32_t before = inspection->position();
        inspection->step(scrub_piece_bytes);
        return inspection->position() - before;
      };
      const uint32_t bytes = co_await runtime::in_pool(loop_, std::move(piece));
      if (inspection->damage() && !replica->stopped()) replica->log().suspect(base);
      co_await pace.rest_after(bytes);
    }
  }
}

}  // namespace skidway::replication
