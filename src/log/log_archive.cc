// How a log's segments enter its archive, are surveyed and replaced there, and leave it.

#include <algorithm>

#include "log/chore.h"
#include "log/directory.h"
#include "log/log.h"
#include "log/rewrite.h"

namespace skidway::log {
namespace {

constexpr size_t segments_per_survey_job = 128;

struct Unknown {
  Offset base, next_base;
  bool may_have_gaps = false;
};

struct Survey {
  std::vector<SegmentSummary> summaries;
  std::vector<Offset> suspects;
};

Survey survey_segments(runtime::Disk& disk, const std::string& folder, const std::vector<Unknown>& unknowns) {
  Survey survey;
  for (const auto& [base, next_base, may_have_gaps] : unknowns) {
    const Result<Segment> segment = load_archived(disk, folder, base);
    const bool whole = segment && check_end(disk, *segment, next_base, may_have_gaps);
    // What is left of a damaged one would make it look older than it is, and retention would take every copy.
    const SegmentSummary damaged{.base_offset = base, .surveyed = true};
    survey.summaries.push_back(whole ? SegmentSummary::of(disk, *segment).value_or(damaged) : damaged);
    if (!whole || !segment->indexes_complete()) survey.suspects.push_back(base);
  }
  return survey;
}

}  // namespace

// A journal would write its copies into a segment that has been removed or replaced, so it forgets them
// first.
void Log::archive_full_segments() {
  size_t count = 0;
  while (count + 1 < segments_.size() && segments_[count].indexes_synced &&
         segments_[count + 1].name_synced && segments_[count + 1].base_offset() <= recovery_point_) {
    ++count;
  }
  if (count == 0 || closing_ || removed_) return;
  const Offset bound = segments_[count].base_offset();
  if (!ever_journalled_) return archive_below(bound);
  if (std::exchange(forgetting_, true)) return;
  directory_->journal_forget(*this, bound, [this, bound, truncations = truncations_] {
    forgetting_ = false;
    if (truncations == truncations_) archive_below(bound);
    archive_full_segments();
    schedule();
  });
}

void Log::archive_below(Offset bound) {
  close_files();
  open_segment_ = 0;
  auto segment = segments_.begin();
  for (; segment->base_offset() < bound; ++segment) {
    archive_.push(
        *segment,
        SegmentSummary::of(loop_.disk(), *segment).value_or(SegmentSummary{segment->base_offset()}));
  }
  segments_.erase(segments_.begin(), segment);
}

Result<> Log::reopen_archived(size_t index) {
  Segment segment = *SKIDWAY_TRY(archive_.open(index));
  segment.name_synced = true;
  archive_.erase(index, archive_.size());
  segments_.clear();
  segments_.push_back(std::move(segment));
  return {};
}

std::vector<SegmentSummary> Log::summaries() const {
  std::vector<SegmentSummary> all(archive_.summaries().begin(), archive_.summaries().end());
  for (const Segment& segment : segments_)
    all.push_back(SegmentSummary::of(loop_.disk(), segment).value_or(SegmentSummary{segment.base_offset()}));
  return all;
}

void Log::survey(runtime::Job done) {
  std::vector<Unknown> bases;
  for (size_t i = archive_.count_before(surveyed_below_);
       i < archive_.size() && bases.size() < segments_per_survey_job; ++i) {
    if (!archive_.summaries()[i].surveyed)
      bases.push_back({base_of(i), base_of(i + 1), may_have_gaps(base_of(i))});
    if (bases.empty()) surveyed_below_ = base_of(i + 1);
  }
  if (bases.empty() || failure_ || removed_) return done();
  loop_.compute([&disk = loop_.disk(), folder = folder_,
                 bases = std::move(bases)] { return survey_segments(disk, folder, bases); },
                [this, alive = lifetime_.watch(), done = std::move(done)](const Survey& found) mutable {
                  if (!*alive) return done();
                  for (const SegmentSummary& summary : found.summaries) archive_.note(summary);
                  for (const Offset base : found.suspects) suspect(base);
                  survey(std::move(done));
                });
}

void Log::suspect(Offset offset) {
  if (!suspicion_listener_ || closing_ || removed_) return;
  loop_.post(lifetime_.guard([this, base = base_of(index_holding(offset))] {
    if (!closing_ && !removed_) suspicion_listener_(base);
  }));
}

void Log::raise_start(Offset offset) {
  offset = std::min(offset, end_offset());
  if (offset <= start_offset() || failure_) return;
  marks_.start = offset;
  if (offset == end_offset()) roll();
  checkpoint_due_ = true;
  schedule();
}

void Log::remove_segments_below(Offset offset) {
  SKIDWAY_CHECK(directory_ == nullptr, "a partition's log has a start of its own");
  removal_bound_ = offset;
  schedule();
}

void Log::start_removal() {
  // On a full disk the marks may be waiting for the very room that this makes.
  const bool marked = directory_ != nullptr && !lacks_room_;
  const Offset bound = marked ? stored_marks_.start : std::max(removal_bound_, marks_.start);
  if (archive_.size() == 0 || base_of(1) > bound || chore_ != nullptr || file_jobs_ > 0 || closing_) return;
  std::vector<Offset> doomed;
  for (size_t i = 0; i < archive_.size() && base_of(i + 1) <= bound; ++i) doomed.push_back(base_of(i));
  archive_.erase(0, doomed.size());
  aborts_.erase(Offset(0), base_of(0));
  marks_.start = std::max(marks_.start, base_of(0));
  // Without marks to say where the log starts, a crash must leave no gap.
  change_files(
      [doomed = std::move(doomed), &disk = loop_.disk(), folder = folder_, first_kept = base_of(0),
       one_by_one = !marked]() -> Result<> {
        for (const Offset base : doomed) {
          SKIDWAY_TRY(remove_segment(disk, folder, base));
          if (one_by_one) SKIDWAY_TRY(disk.sync_directory(folder));
        }
        SKIDWAY_TRY(remove_snapshots_before(disk, folder, first_kept));
        return disk.sync_directory(folder);
      },
      [this](Result<> outcome) { succeeded(std::move(outcome)); });
}

runtime::Callback<Result<>> Log::as_file_job(runtime::Callback<Result<>> done) {
  ++file_jobs_;
  return lifetime_.guard([this, done = std::move(done)](Result<> outcome) mutable {
    --file_jobs_;
    done(std::move(outcome));
    schedule();
  });
}

void Log::change_files_once(Chore::Work work, runtime::Callback<Result<>> done) {
  loop_.compute(std::move(work), as_file_job(std::move(done)));
}

void Log::change_files(Chore::Work work, runtime::Callback<Result<>> done) {
  insist(std::move(work), as_file_job(std::move(done)));
}

std::unique_ptr<Chore> Log::begin_chore(Offset end) {
  SKIDWAY_CHECK(end <= archive_end(), "a chore touches only the archive");
  if (chore_ != nullptr || file_jobs_ > 0 || !cuts_.empty() || cutting_ || closing_ || removed_ || failure_)
    return nullptr;
  auto chore = std::make_unique<Chore>(*this, loop_, end);
  chore_ = chore.get();
  return chore;
}

void Log::answer_chore(Result<> outcome) {
  if (chore_ != nullptr) chore_->answer(std::move(outcome));
}

void Log::revoke_chore() {
  if (chore_ != nullptr) std::exchange(chore_, nullptr)->revoke();
}

void Log::end_chore() {
  chore_ = nullptr;
  schedule();
}

// A close or a removal waits for all steps. A truncation that revokes the chore deals with the files itself.
void Log::install(const Replacement& replacement) {
  runtime::Disk& disk = loop_.disk();
  installing_below_ = replacement.end;
  const auto overtaken = [this] { return !installing_below_.known(); };
  auto finish = [this, &disk, overtaken](Result<> removed) {
    if (!succeeded(std::move(removed)) || overtaken() || !succeeded(archive_.finish_swap())) return;
    change_files([&disk, folder = folder_] { return disk.sync_directory(folder); },
                 [this](Result<> synced) {
                   if (succeeded(std::move(synced))) answer_chore({});
                 });
  };
  auto switch_over = [this, &disk, overtaken, replacement, finish](Result<> committed) {
    if (!succeeded(std::move(committed)) || overtaken()) return;
    const auto& [segment, end, aborts] = replacement;
    std::vector<Offset> replaced;
    for (size_t i = archive_.count_before(segment.base_offset); base_of(i) < end; ++i)
      replaced.push_back(base_of(i));
    archive_.begin_swap(segment, end);
    aborts_.replace(segment.base_offset, end, aborts);
    change_files([&disk, folder = folder_, replaced] { return remove_replaced(disk, folder, replaced); },
                 finish);
  };
  change_files([&disk, folder = folder_,
                base = replacement.segment.base_offset] { return commit_rewrite(disk, folder, base); },
               switch_over);
}

}  // namespace skidway::log
