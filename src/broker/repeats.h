// What a request names twice is answered once, so that a small request cannot ask for a huge response.
#pragma once

#include <set>
#include <type_traits>
#include <vector>

namespace skidway::broker {

template <class Item, class KeyOf>
void drop_repeats(std::vector<Item>& items, KeyOf key_of) {
  if (items.size() < 2) return;
  std::set<std::invoke_result_t<KeyOf, const Item&>> seen;
  std::erase_if(items, [&](const Item& item) { return !seen.insert(key_of(item)).second; });
}

}  // namespace skidway::broker
