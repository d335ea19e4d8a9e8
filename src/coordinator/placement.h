// Which partition holds a group or a transaction. Every node, Kafka's included, must find the same.
#pragma once

#include <cstdint>
#include <string_view>

namespace skidway::coordinator {

// Java's String.hashCode, which runs over UTF-16 code units, of text in UTF-8.
int32_t java_hash_code(std::string_view text);
int32_t partition_for(std::string_view key, int32_t partitions);

}  // namespace skidway::coordinator
