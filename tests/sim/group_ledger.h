// What the members of one simulated group were told, and the rules that it must keep to:
//
//   - a partition has one owner in a generation or epoch;
//   - once its successor has committed, a former owner cannot;
//   - no acknowledged commit is undone.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <string>

namespace skidway::sim {

constexpr int32_t group_partitions = 5;

// A member's unbroken hold on a partition, as the member sees it.
struct Tenure {
  std::string member_id;
  int32_t epoch = 0;
  int32_t partition = 0;
  std::optional<int64_t> first_acknowledged;
};

// Its times are ticks, which order all events of the clients. A commit's offset is the tick of its sending.
class GroupLedger {
 public:
  int64_t tick() { return ++clock_; }

  void note_owner(int32_t partition, int32_t epoch, const std::string& owner) {
    const std::string& first = books_[partition].owners.try_emplace(epoch, owner).first->second;
    EXPECT_EQ(first, owner) << "both own partition " << partition << " in epoch " << epoch;
  }

  bool superseded(const Tenure& tenure) const {
    return tenure.first_acknowledged &&
           std::ranges::any_of(books_[tenure.partition].newest_of, [&](const auto& entry) {
             return entry.first != tenure.member_id && entry.second > *tenure.first_acknowledged;
           });
  }

  void note_acknowledged(Tenure& tenure, int64_t offset) {
    Book& book = books_[tenure.partition];
    book.acknowledged[offset] = tick();
    book.newest_of[tenure.member_id] = offset;
    if (!tenure.first_acknowledged) tenure.first_acknowledged = clock_;
  }

  // -1 before the first.
  int64_t newest(int32_t partition) const {
    const auto& acknowledged = books_[partition].acknowledged;
    return acknowledged.empty() ? -1 : acknowledged.rbegin()->first;
  }

  // Whether a fetch that began after `newest` was acknowledged must not show `offset`. A commit that was
  // never answered may land at any time.
  bool overwritten(int32_t partition, int64_t offset, int64_t newest) const {
    if (offset < 0) return newest >= 0;
    const auto found = books_[partition].acknowledged.find(offset);
    return found != books_[partition].acknowledged.end() && found->second < newest;
  }

  // The tick at which an owner last read each partition's offset, and found that it had not been undone.
  std::array<int64_t, group_partitions> confirmed{};
  int refused_former_owners = 0;

 private:
  struct Book {
    std::map<int32_t, std::string> owners;
    std::map<int64_t, int64_t> acknowledged;  // When, by offset.
    std::map<std::string, int64_t> newest_of;
  };

  int64_t clock_ = 0;
  std::array<Book, group_partitions> books_;
};

}  // namespace skidway::sim
