// Access control lists, and what they allow, by the rules of Kafka's StandardAuthorizer. The numbers are
// Kafka's.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "base/uuid.h"
#include "config/properties.h"
#include "metadata/shared_map.h"

namespace skidway::metadata {

enum class Resource : int8_t {
  unknown,
  any,
  topic,
  group,
  cluster,
  transactional_id,
  delegation_token,
  user
};
enum class Pattern : int8_t { unknown, any, match, literal, prefixed };
enum class Permission : int8_t { unknown, any, deny, allow };
enum class Operation : int8_t {
  unknown,
  any,
  all,
  read,
  write,
  create,
  remove,
  alter,
  describe,
  cluster_action,
  describe_configs,
  alter_configs,
  idempotent_write,
  create_tokens,
  describe_tokens,
  two_phase_commit
};

// As Kafka's tools spell them. Empty for a number that has no meaning.
std::string_view name_of(Resource resource);
std::string_view name_of(Pattern pattern);
std::string_view name_of(Permission permission);
std::string_view name_of(Operation operation);

// The one resource of its type.
constexpr std::string_view cluster_resource = "kafka-cluster";

// A set of them, as responses carry it.
using Operations = int32_t;
constexpr Operations bit(Operation operation) { return 1 << std::to_underlying(operation); }
// Those that mean something for the type.
Operations operations_on(Resource resource);

struct Acl {
  // From the messages that have these fields under their usual names.
  template <class Entry>
  static Acl of(const Entry& entry, int8_t pattern_type) {
    return {Resource{entry.resource_type},
            Pattern{pattern_type},
            entry.resource_name,
            entry.principal,
            entry.host,
            Operation{entry.operation},
            Permission{entry.permission_type}};
  }
  std::string to_string() const;
  auto operator<=>(const Acl&) const = default;

  Resource resource{};
  Pattern pattern{};
  std::string name;
  std::string principal;
  std::string host;  // "*", an address, or a range such as 10.0.0.0/8.
  Operation operation{};
  Permission permission{};
};

bool is_address_range(std::string_view host);

// What is absent, or `any`, matches all.
struct AclFilter {
  template <class Entry>
  static AclFilter of(const Entry& entry) {
    return {Resource{entry.resource_type_filter},
            Pattern{entry.pattern_type_filter},
            entry.resource_name_filter,
            entry.principal_filter,
            entry.host_filter,
            Operation{entry.operation},
            Permission{entry.permission_type}};
  }
  bool is_valid() const;
  // Then finding its matches does not look at every ACL.
  bool names_one_resource() const { return name && resource != Resource::any && pattern >= Pattern::literal; }
  bool matches(const Acl& acl) const;

  Resource resource = Resource::any;
  Pattern pattern = Pattern::any;
  std::optional<std::string> name, principal, host;
  Operation operation = Operation::any;
  Permission permission = Permission::any;
};

struct Identity {
  std::string principal;  // As "User:alice".
  std::string host;       // An address.
};

// What a node's settings say.
struct AccessPolicy {
  static AccessPolicy of(const config::Properties& given);
  bool exempts(std::string_view principal) const { return !enforced || super_users.contains(principal); }

  bool enforced = false;
  bool open_without_acls = false;
  std::set<std::string, std::less<>> super_users;
};

// Copies share their contents, as those of an image do.
class Acls {
 public:
  void add(Uuid id, Acl acl);
  void remove(Uuid id);

  bool empty() const { return by_id_.empty(); }
  size_t size() const { return by_id_.size(); }
  bool contains(const Acl& acl) const;
  // In the order of their resources.
  std::vector<std::pair<Acl, Uuid>> matching(const AclFilter& filter) const;
  // It changes whenever they do.
  Uuid fingerprint() const { return fingerprint_; }

  // The cost is that of a few look-ups for each prefix of the name that has ACLs.
  Operations granted(const AccessPolicy& policy, const Identity& who, Resource resource,
                     std::string_view name) const;
  // Whether there could be a resource of the type on which the operation is allowed.
  bool grants_on_some(const AccessPolicy& policy, const Identity& who, Resource resource,
                      Operation operation) const;

  bool operator==(const Acls& other) const { return by_id_ == other.by_id_; }

 private:
  struct Tally;
  void tally(const Identity& who, Resource resource, Pattern pattern, std::string_view name,
             Tally& found) const;
  void tally_prefixes(const Identity& who, Resource resource, std::string_view name, Tally& found) const;

  SharedMap<Uuid, Acl> by_id_;
  SharedMap<std::pair<Acl, Uuid>, std::monostate> ordered_;
  Uuid fingerprint_;
};

}  // namespace skidway::metadata
