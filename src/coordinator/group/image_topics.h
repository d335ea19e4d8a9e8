// `Topics`, from the image that a loop's replicas follow.
#pragma once

#include <array>
#include <map>

#include "coordinator/group/topics.h"
#include "replication/replica_set.h"

namespace skidway::coordinator {

class ImageTopics final : public Topics {
 public:
  ImageTopics(const replication::ReplicaSet& replicas, const config::Settings& settings)
      : replicas_(replicas), settings_(settings) {}

  void note_removal() { ++removals_; }

  std::optional<Topic> named(std::string_view name) const override;
  std::optional<Topic> with_id(Uuid id) const override;
  std::shared_ptr<const std::vector<std::string>> names() const override;
  bool are_guarded() const override { return policy_.enforced; }
  std::function<bool(const std::string&)> visible_to(const Caller& caller) const override;
  uint64_t hash_of(std::string_view name) const override;
  config::GroupSettings settings_of(const std::string& group_id) const override;
  int64_t metadata_offset() const override { return replicas_.image().offset.value; }
  int64_t layout_version() const override;

 private:
  // What has been asked about one layout, so that many groups pay for it once.
  struct Layout {
    int64_t version = 0;
    std::array<size_t, 3> signature{};
    std::shared_ptr<const std::vector<std::string>> names;
    std::map<Uuid, uint64_t> hashes;
  };

  Layout& layout() const;

  const replication::ReplicaSet& replicas_;
  const config::Settings& settings_;
  metadata::AccessPolicy policy_ = metadata::AccessPolicy::of(settings_.given);
  size_t removals_ = 0;
  mutable Layout layout_;
  // Of groups without settings of their own, by the offset of the image.
  mutable std::optional<std::pair<int64_t, config::GroupSettings>> usual_settings_;
};

}  // namespace skidway::coordinator
