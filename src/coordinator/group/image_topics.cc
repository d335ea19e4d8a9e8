#include "coordinator/group/image_topics.h"

#include "coordinator/group/metadata_hash.h"

namespace skidway::coordinator {
namespace {

std::optional<Topics::Topic> view(const metadata::Topic* topic) {
  if (topic == nullptr) return std::nullopt;
  return Topics::Topic{topic->name, topic->id, topic->partition_count()};
}

}  // namespace

std::optional<Topics::Topic> ImageTopics::named(std::string_view name) const {
  return view(replicas_.image().topic(name));
}

std::optional<Topics::Topic> ImageTopics::with_id(Uuid id) const { return view(replicas_.image().topic(id)); }

// Between removals, partitions only become more.
ImageTopics::Layout& ImageTopics::layout() const {
  const std::array signature{removals_, replicas_.image().partition_count,
                             replicas_.image().acls.fingerprint().low};
  if (signature != layout_.signature) layout_ = {.version = layout_.version + 1, .signature = signature};
  return layout_;
}

int64_t ImageTopics::layout_version() const { return layout().version; }

std::shared_ptr<const std::vector<std::string>> ImageTopics::names() const {
  Layout& current = layout();
  if (current.names) return current.names;
  std::vector<std::string> names;
  for (const auto& [name, topic] : replicas_.image().topics) names.push_back(name);
  return current.names = std::make_shared<const std::vector<std::string>>(std::move(names));
}

std::function<bool(const std::string&)> ImageTopics::visible_to(const Caller& caller) const {
  const metadata::Identity who{caller.principal, caller.host.substr(caller.host.find('/') + 1)};
  return [policy = policy_, acls = replicas_.image().acls, who](const std::string& name) {
    return (acls.granted(policy, who, metadata::Resource::topic, name) &
            bit(metadata::Operation::describe)) != 0;
  };
}

uint64_t ImageTopics::hash_of(std::string_view name) const {
  const metadata::Topic& topic = *replicas_.image().topic(name);
  const auto [entry, fresh] = layout().hashes.try_emplace(topic.id);
  if (fresh) entry->second = topic_hash(replicas_.image(), topic);
  return entry->second;
}

config::GroupSettings ImageTopics::settings_of(const std::string& group_id) const {
  const metadata::Image& image = replicas_.image();
  const config::Properties& own = image.configs_of({metadata::ConfigResource::group, group_id});
  if (own.empty() && usual_settings_ && usual_settings_->first == metadata_offset())
    return usual_settings_->second;
  const auto resolved = config::GroupSettings::resolve(
      own, {image.broker_configs(settings_.node_id), image.cluster_configs(), settings_.given});
  if (own.empty()) usual_settings_ = {metadata_offset(), resolved};
  return resolved;
}

}  // namespace skidway::coordinator
