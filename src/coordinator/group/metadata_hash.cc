#include "coordinator/group/metadata_hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <bit>

namespace skidway::coordinator {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers are hashed as they lie in memory");

template <std::integral T>
void put(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

// In UTF-16, and then its length. A rack that is not ASCII hashes differently, which costs one rebalance.
void put_text(std::string& out, std::string_view text) {
  for (const char letter : text) put(out, uint16_t{static_cast<uint8_t>(letter)});
  put(out, static_cast<int32_t>(text.size()));
}

}  // namespace

uint64_t topic_hash(const metadata::Image& image, const metadata::Topic& topic) {
  std::string input;
  put(input, uint8_t{0});
  put(input, topic.id.high);
  put(input, topic.id.low);
  put_text(input, topic.name);
  put(input, topic.partition_count());
  for (const auto& [index, partition] : topic.partitions) {
    put(input, index);
    std::vector<std::string_view> racks;
    for (const NodeId id : partition.replicas) {
      const metadata::Broker* broker = image.broker(id);
      if (broker != nullptr && broker->rack) racks.emplace_back(*broker->rack);
    }
    std::ranges::sort(racks);
    for (const std::string_view rack : racks) {
      put(input, static_cast<int32_t>(rack.size()));
      put_text(input, rack);
    }
  }
  return XXH3_64bits(input.data(), input.size());
}

int64_t group_hash(const std::set<std::string>& names, const Topics& topics) {
  std::string input;
  for (const std::string& name : names) {
    if (topics.named(name)) put(input, topics.hash_of(name));
  }
  return input.empty() ? 0 : static_cast<int64_t>(XXH3_64bits(input.data(), input.size()));
}

}  // namespace skidway::coordinator
