// An ordered map whose copies share their entries. Copying costs a pointer for every few dozen entries, and
// a change copies only the entries near it, so many versions of a large map are cheap. Different copies may
// be used on different threads.
#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <memory>
#include <utility>
#include <vector>

namespace skidway::metadata {

template <class Key, class Value>
class SharedMap {
 public:
  using Entry = std::pair<Key, Value>;

 private:
  using Chunk = std::vector<Entry>;  // Sorted, and never empty.
  using Chunks = std::vector<std::shared_ptr<Chunk>>;

 public:
  class Iterator {
   public:
    using value_type = Entry;
    using difference_type = std::ptrdiff_t;

    Iterator() = default;
    Iterator(const std::shared_ptr<Chunk>* chunk, size_t index) : chunk_(chunk), index_(index) {}

    const Entry& operator*() const { return (**chunk_)[index_]; }
    const Entry* operator->() const { return &**this; }
    Iterator& operator++() {
      if (++index_ == (*chunk_)->size()) *this = {chunk_ + 1, 0};
      return *this;
    }
    Iterator operator++(int) { return std::exchange(*this, ++Iterator(*this)); }
    bool operator==(const Iterator&) const = default;

   private:
    const std::shared_ptr<Chunk>* chunk_ = nullptr;
    size_t index_ = 0;
  };

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Iterator begin() const { return {chunks_.data(), 0}; }
  Iterator end() const { return {chunks_.data() + chunks_.size(), 0}; }

  template <class Like>
  Iterator lower_bound(const Like& key) const {
    const auto [chunk, index] = locate(key);
    return {chunks_.data() + chunk, index};
  }

  // Null if there is no such key.
  template <class Like>
  const Value* find(const Like& key) const {
    const Iterator found = lower_bound(key);
    return found != end() && found->first == key ? &found->second : nullptr;
  }

  // The same, for changing the value. The pointer is good until the map is next copied or changed.
  Value* edit(const Key& key) { return find(key) == nullptr ? nullptr : &(*this)[key]; }

  Value& operator[](const Key& key) {
    auto [chunk, index] = locate(key);
    if (chunk == chunks_.size()) {
      if (chunks_.empty() || chunks_.back()->size() >= chunk_size)
        chunks_.push_back(std::make_shared<Chunk>());
      chunk = chunks_.size() - 1;
      index = chunks_.back()->size();
    }
    Chunk& entries = own(chunk);
    if (index < entries.size() && entries[index].first == key) return entries[index].second;
    entries.emplace(entries.begin() + index, key, Value());
    ++size_;
    if (entries.size() < 2 * chunk_size) return entries[index].second;
    split(chunk);
    return (*this)[key];
  }

  void erase(const Key& key) {
    if (find(key) == nullptr) return;
    const auto [chunk, index] = locate(key);
    Chunk& entries = own(chunk);
    entries.erase(entries.begin() + index);
    --size_;
    if (entries.empty()) chunks_.erase(chunks_.begin() + chunk);
  }

  bool operator==(const SharedMap& other) const { return std::ranges::equal(*this, other); }

 private:
  static constexpr size_t chunk_size = 32;

  // The chunk and the index of the first entry that is not below `key`.
  template <class Like>
  std::pair<size_t, size_t> locate(const Like& key) const {
    const auto below = [&](const Entry& entry) { return entry.first < key; };
    const auto chunk = std::partition_point(chunks_.begin(), chunks_.end(),
                                            [&](const auto& each) { return below(each->back()); });
    if (chunk == chunks_.end()) return {chunks_.size(), 0};
    const Chunk& entries = **chunk;
    return {chunk - chunks_.begin(),
            std::partition_point(entries.begin(), entries.end(), below) - entries.begin()};
  }

  Chunk& own(size_t chunk) {
    std::shared_ptr<Chunk>& entries = chunks_[chunk];
    if (entries.use_count() > 1) entries = std::make_shared<Chunk>(*entries);
    // Dropping a reference orders our writes after the reads of a thread that has just dropped its own. A
    // fence would too, but the thread sanitizer cannot see one.
    std::shared_ptr<Chunk>(entries).reset();
    return *entries;
  }

  void split(size_t chunk) {
    Chunk& entries = *chunks_[chunk];
    auto upper = std::make_shared<Chunk>(std::make_move_iterator(entries.begin() + chunk_size),
                                         std::make_move_iterator(entries.end()));
    entries.resize(chunk_size);
    chunks_.insert(chunks_.begin() + chunk + 1, std::move(upper));
  }

  Chunks chunks_;
  size_t size_ = 0;
};

}  // namespace skidway::metadata
