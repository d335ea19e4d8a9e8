// Says what the sender of a request may do, and writes denials to the audit log. Each loop has an authorizer
// of its own, which remembers its verdicts until the ACLs change.
#pragma once

#include <functional>
#include <string>
#include <unordered_map>

#include "metadata/image.h"
#include "rpc/server.h"

namespace skidway::broker {

using metadata::Operation;
using metadata::Resource;

class Authorizer {
 public:
  // `image` gives the loop's present one.
  Authorizer(runtime::Loop& loop, const config::Properties& given,
             std::function<const metadata::Image&()> image);

 private:
  friend class Access;

  runtime::Loop& loop_;
  std::function<const metadata::Image&()> image_;
  Logger audit_;
  metadata::AccessPolicy policy_;
  Uuid fingerprint_;
  std::unordered_map<std::string, metadata::Operations> verdicts_;
  std::string key_;
  // Of the denials in this second.
  Instant period_began_;
  size_t logged_ = 0;
  size_t unlogged_ = 0;
  runtime::Timer summary_;
};

// One request's standing. It stays on the request's loop.
class Access {
 public:
  Access(Authorizer& authorizer, const rpc::Request& request)
      : authorizer_(authorizer), peer_(request.peer), api_(request.api_key()) {}

  // If not, everything is allowed.
  bool is_checked() const { return authorizer_.policy_.enforced; }
  const metadata::Image& image() const { return authorizer_.image_(); }
  const Logger& audit() const { return authorizer_.audit_; }
  // "User:alice at 10.0.0.7"
  std::string sender() const;
  // The same for two requests only if they have the same rights.
  std::string rights() const;

  // For a response's authorized operations.
  metadata::Operations granted(Resource resource, std::string_view name) const {
    return operations_on(resource) & (is_checked() ? verdict(resource, name) : ~0);
  }
  metadata::Operations granted_on_cluster() const {
    return allows(Operation::describe, Resource::cluster)
               ? granted(Resource::cluster, metadata::cluster_resource)
               : 0;
  }
  // For what is left out of a list, or has another way to be allowed.
  bool allows(Operation operation, Resource resource,
              std::string_view name = metadata::cluster_resource) const {
    return !is_checked() || (verdict(resource, name) & bit(operation)) != 0;
  }
  bool allows_writing_some_topic() const;
  // For what was asked for: a denial is logged.
  bool demand(Operation operation, Resource resource,
              std::string_view name = metadata::cluster_resource) const {
    if (allows(operation, resource, name)) return true;
    note_denial(operation, resource, name);
    return false;
  }

 private:
  // Until the node has its metadata, only super users are granted anything.
  metadata::Operations verdict(Resource resource, std::string_view name) const;
  template <class Judge>
  metadata::Operations remember(Resource resource, std::string_view name, Judge judge) const;
  void note_denial(Operation operation, Resource resource, std::string_view name) const;

  Authorizer& authorizer_;
  std::shared_ptr<const rpc::Peer> peer_;
  protocol::ApiKey api_;
};

protocol::ErrorCode denial_for(Resource resource);
constexpr const char* denial_message = "No ACL allows this.";

}  // namespace skidway::broker
