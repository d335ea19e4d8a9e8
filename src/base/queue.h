// First in, first out, in one array. A std::deque allocates while it is empty and wanders through memory as
// it is used; the short queues of connections and partitions should do neither. Any change moves the items.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace skidway {

template <class T>
class Queue {
 public:
  bool empty() const { return items_.empty(); }
  size_t size() const { return items_.size() - head_; }
  auto begin() { return items_.begin() + static_cast<ptrdiff_t>(head_); }
  auto end() { return items_.end(); }
  T& operator[](size_t index) { return items_[head_ + index]; }
  T& front() { return items_[head_]; }
  const T& back() const { return items_.back(); }

  void push_back(T item) { items_.push_back(std::move(item)); }
  void insert(typename std::vector<T>::iterator place, T item) { items_.insert(place, std::move(item)); }

  T pop_front() {
    T item = std::move(items_[head_++]);
    if (head_ >= size()) {
      items_.erase(items_.begin(), begin());
      head_ = 0;
    }
    return item;
  }

 private:
  std::vector<T> items_;
  size_t head_ = 0;
};

}  // namespace skidway
