#include "broker/authorizer.h"

namespace skidway::broker {
namespace {

using metadata::Operations;

constexpr size_t most_verdicts = 20'000;
constexpr size_t longest_remembered_key = 512;
// Of one loop, so that a client cannot fill the disk with them.
constexpr size_t most_denials_per_second = 100;

}  // namespace

Authorizer::Authorizer(runtime::Loop& loop, const config::Properties& given,
                       std::function<const metadata::Image&()> image)
    : loop_(loop),
      image_(std::move(image)),
      audit_(loop.logger("audit")),
      policy_(metadata::AccessPolicy::of(given)),
      summary_(loop) {}

std::string Access::sender() const {
  return fmt::format("{:.300} at {}", peer_->principal.to_string(), peer_->remote.host);
}

std::string Access::rights() const {
  if (!is_checked()) return {};
  const Uuid acls = image().acls.fingerprint();
  std::string rights(reinterpret_cast<const char*>(&acls), sizeof(acls));
  return rights.append(peer_->remote.host).append(1, ' ').append(peer_->principal.name);
}

template <class Judge>
Operations Access::remember(Resource resource, std::string_view name, Judge judge) const {
  Authorizer& own = authorizer_;
  const metadata::Image& now = image();
  if (!now.offset.known()) return own.policy_.exempts(peer_->principal.to_string()) ? ~0 : 0;
  if (std::exchange(own.fingerprint_, now.acls.fingerprint()) != now.acls.fingerprint())
    own.verdicts_.clear();
  const std::array<std::string_view, 4> parts = {name, peer_->principal.name, peer_->principal.type,
                                                 peer_->remote.host};
  // The lengths keep the parts apart, whatever they hold.
  std::array<uint16_t, parts.size()> head = {static_cast<uint16_t>(resource)};
  size_t size = sizeof(head);
  for (const std::string_view part : parts) size += part.size();
  if (size > longest_remembered_key)
    return judge(metadata::Identity{peer_->principal.to_string(), peer_->remote.host});
  for (size_t i = 1; i < parts.size(); ++i) head[i] = static_cast<uint16_t>(parts[i].size());
  own.key_.resize(size);
  char* end = std::copy_n(reinterpret_cast<const char*>(head.data()), sizeof(head), own.key_.data());
  for (const std::string_view part : parts) end = std::ranges::copy(part, end).out;

  if (const auto known = own.verdicts_.find(own.key_); known != own.verdicts_.end()) return known->second;
  if (own.verdicts_.size() >= most_verdicts) own.verdicts_.clear();
  return own.verdicts_[own.key_] =
             judge(metadata::Identity{peer_->principal.to_string(), peer_->remote.host});
}

Operations Access::verdict(Resource resource, std::string_view name) const {
  return remember(resource, name, [&](const metadata::Identity& who) {
    return image().acls.granted(authorizer_.policy_, who, resource, name);
  });
}

bool Access::allows_writing_some_topic() const {
  const auto judge = [&](const metadata::Identity& who) {
    return image().acls.grants_on_some(authorizer_.policy_, who, Resource::topic, Operation::write) ? 1 : 0;
  };
  return !is_checked() || remember(Resource::any, "", judge) != 0;
}

void Access::note_denial(Operation operation, Resource resource, std::string_view name) const {
  Authorizer& own = authorizer_;
  if (own.loop_.now() - own.period_began_ >= 1s) {
    own.period_began_ = own.loop_.now();
    own.logged_ = 0;
  }
  if (++own.logged_ <= most_denials_per_second) {
    const char* remedy =
        !image().offset.known()
            ? ". Until this node has its ACLs it serves only super.users, where the cluster's nodes belong"
            : "";
    return own.audit_.warning("Denied {} to {} {} '{:.250}', in {}{}", sender(), name_of(operation),
                              name_of(resource), name, api_name(api_), remedy);
  }
  if (own.unlogged_++ > 0) return;
  own.summary_.start(1s, [&own] {
    own.audit_.warning("Denied {} more, too many to list", std::exchange(own.unlogged_, 0));
  });
}

protocol::ErrorCode denial_for(Resource resource) {
  switch (resource) {
    case Resource::topic:
      return protocol::ErrorCode::topic_authorization_failed;
    case Resource::group:
      return protocol::ErrorCode::group_authorization_failed;
    case Resource::transactional_id:
      return protocol::ErrorCode::transactional_id_authorization_failed;
    default:
      return protocol::ErrorCode::cluster_authorization_failed;
  }
}

}  // namespace skidway::broker
