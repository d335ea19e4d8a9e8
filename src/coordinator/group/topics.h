// What groups see of the cluster's metadata as it is now.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/uuid.h"
#include "config/group_settings.h"
#include "coordinator/group/caller.h"

namespace skidway::coordinator {

class Topics {
 public:
  struct Topic {
    std::string_view name;
    Uuid id;
    int32_t partitions = 0;
  };

  virtual ~Topics() = default;
  virtual std::optional<Topic> named(std::string_view name) const = 0;
  virtual std::optional<Topic> with_id(Uuid id) const = 0;
  // Sorted, and safe to hand to the pool.
  virtual std::shared_ptr<const std::vector<std::string>> names() const = 0;
  // Whether ACLs may hide some, and if so a test, safe to hand to the pool, for those that the caller may
  // see.
  virtual bool are_guarded() const { return false; }
  virtual std::function<bool(const std::string&)> visible_to(const Caller& /*caller*/) const {
    return nullptr;
  }
  // Of a topic that exists: Kafka's hash of its id, name, partitions and their racks.
  virtual uint64_t hash_of(std::string_view name) const = 0;
  virtual config::GroupSettings settings_of(const std::string& group_id) const = 0;

  // The first changes with anything, and the second only when a topic comes, goes or grows, or the ACLs
  // change.
  virtual int64_t metadata_offset() const = 0;
  virtual int64_t layout_version() const = 0;
};

}  // namespace skidway::coordinator
