#include "metadata/acls.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <arpa/inet.h>

#include <array>

namespace skidway::metadata {
namespace {

constexpr std::string_view everyone = "User:*";
constexpr std::string_view wildcard = "*";
constexpr Operations everything = ~0;

template <size_t count>
std::string_view name_among(const std::string_view (&names)[count], int8_t number) {
  return number > 0 && static_cast<size_t>(number) <= count ? names[number - 1] : "";
}

struct Range {
  static std::optional<Range> parse(std::string_view text) {
    const std::string address(text.substr(0, text.find('/')));
    Range range{.family = address.contains(':') ? AF_INET6 : AF_INET};
    if (address.contains('\0') || ::inet_pton(range.family, address.c_str(), range.bytes.data()) != 1)
      return std::nullopt;
    const unsigned width = range.bits = range.family == AF_INET ? 32 : 128;
    if (address.size() < text.size() &&
        (!absl::SimpleAtoi(std::string(text.substr(address.size() + 1)), &range.bits) || range.bits > width))
      return std::nullopt;
    return range;
  }
  bool contains(const Range& address) const {
    for (unsigned place = 0; place < bits; ++place) {
      if (((bytes[place / 8] ^ address.bytes[place / 8]) & (0x80 >> place % 8)) != 0) return false;
    }
    return family == address.family;
  }

  int family = 0;
  std::array<uint8_t, sizeof(in6_addr)> bytes{};
  unsigned bits = 0;
};

// An IPv6 address has many spellings.
bool covers_host(std::string_view pattern, std::string_view host) {
  if (pattern == wildcard || pattern == host) return true;
  const std::optional<Range> range = Range::parse(pattern);
  const std::optional<Range> address = range ? Range::parse(host) : std::nullopt;
  return address && range->contains(*address);
}

// To allow a change is to allow a look. A denial implies nothing.
Operations effect_of(const Acl& acl) {
  using enum Operation;
  if (acl.operation == all) return everything;
  if (name_of(acl.operation).empty()) return 0;
  Operations effect = bit(acl.operation);
  if (acl.permission != Permission::allow) return effect;
  if ((effect & (bit(read) | bit(write) | bit(remove) | bit(alter))) != 0) effect |= bit(describe);
  if (acl.operation == alter_configs) effect |= bit(describe_configs);
  return effect;
}

bool covers_name(const Acl& acl, std::string_view name) {
  return acl.pattern == Pattern::prefixed ? name.starts_with(acl.name)
                                          : acl.name == name || acl.name == wildcard;
}

// Sorts before every ACL that has these fields.
std::pair<Acl, Uuid> first_with(Resource resource, Pattern pattern, std::string_view name,
                                std::string_view principal = "") {
  return {{resource, pattern, std::string(name), std::string(principal)}, {}};
}

}  // namespace

std::string_view name_of(Resource resource) {
  return name_among({"Any", "Topic", "Group", "Cluster", "TransactionalId", "DelegationToken", "User"},
                    std::to_underlying(resource));
}

std::string_view name_of(Pattern pattern) {
  return name_among({"Any", "Match", "Literal", "Prefixed"}, std::to_underlying(pattern));
}

std::string_view name_of(Permission permission) {
  return name_among({"Any", "Deny", "Allow"}, std::to_underlying(permission));
}

std::string_view name_of(Operation operation) {
  return name_among({"Any", "All", "Read", "Write", "Create", "Delete", "Alter", "Describe", "ClusterAction",
                     "DescribeConfigs", "AlterConfigs", "IdempotentWrite", "CreateTokens", "DescribeTokens",
                     "TwoPhaseCommit"},
                    std::to_underlying(operation));
}

Operations operations_on(Resource resource) {
  using enum Operation;
  const Operations usual = bit(describe) | bit(describe_configs) | bit(alter_configs);
  switch (resource) {
    case Resource::topic:
      return usual | bit(read) | bit(write) | bit(create) | bit(remove) | bit(alter);
    case Resource::group:
      return usual | bit(read) | bit(remove);
    case Resource::cluster:
      return usual | bit(create) | bit(alter) | bit(cluster_action) | bit(idempotent_write);
    case Resource::transactional_id:
      return bit(describe) | bit(write) | bit(two_phase_commit);
    default:
      return 0;
  }
}

std::string Acl::to_string() const {
  return fmt::format("{} {:.200} from {:.60} to {} {} '{:.250}{}'", name_of(permission), principal, host,
                     name_of(operation), name_of(resource), name, pattern == Pattern::prefixed ? "..." : "");
}

bool is_address_range(std::string_view host) { return Range::parse(host).has_value(); }

bool AclFilter::is_valid() const {
  return !name_of(resource).empty() && !name_of(pattern).empty() && !name_of(operation).empty() &&
         !name_of(permission).empty();
}

bool AclFilter::matches(const Acl& acl) const {
  const bool by_name = pattern == Pattern::match ? !name || covers_name(acl, *name)
                                                 : (pattern == Pattern::any || pattern == acl.pattern) &&
                                                       (!name || name == acl.name);
  return by_name && (resource == Resource::any || resource == acl.resource) &&
         (!principal || principal == acl.principal) && (!host || host == acl.host) &&
         (operation == Operation::any || operation == acl.operation) &&
         (permission == Permission::any || permission == acl.permission);
}

AccessPolicy AccessPolicy::of(const config::Properties& given) {
  const auto value = [&](const char* key) {
    const auto found = given.find(key);
    return found == given.end() ? std::string() : std::string(absl::StripAsciiWhitespace(found->second));
  };
  AccessPolicy policy{!value("authorizer.class.name").empty(),
                      absl::EqualsIgnoreCase(value("allow.everyone.if.no.acl.found"), "true")};
  const std::vector<std::string> users = absl::StrSplit(value("super.users"), ';', absl::SkipWhitespace());
  for (const std::string& user : users) policy.super_users.emplace(absl::StripAsciiWhitespace(user));
  return policy;
}

void Acls::add(Uuid id, Acl acl) {
  remove(id);
  ordered_[{acl, id}];
  by_id_[id] = std::move(acl);
  fingerprint_ = {fingerprint_.high ^ id.high, fingerprint_.low ^ id.low};
}

void Acls::remove(Uuid id) {
  const Acl* acl = by_id_.find(id);
  if (acl == nullptr) return;
  ordered_.erase({*acl, id});
  by_id_.erase(id);
  fingerprint_ = {fingerprint_.high ^ id.high, fingerprint_.low ^ id.low};
}

bool Acls::contains(const Acl& acl) const {
  const auto found = ordered_.lower_bound(std::pair(acl, Uuid()));
  return found != ordered_.end() && found->first.first == acl;
}

std::vector<std::pair<Acl, Uuid>> Acls::matching(const AclFilter& filter) const {
  const bool exact = filter.names_one_resource();
  std::vector<std::pair<Acl, Uuid>> found;
  auto next = exact ? ordered_.lower_bound(first_with(filter.resource, filter.pattern, *filter.name,
                                                      filter.principal.value_or("")))
                    : ordered_.begin();
  for (; next != ordered_.end(); ++next) {
    const Acl& acl = next->first.first;
    if (exact && (acl.name != filter.name || (filter.principal && acl.principal != filter.principal))) break;
    if (filter.matches(acl)) found.push_back(next->first);
  }
  return found;
}

struct Acls::Tally {
  bool has_acls = false;
  Operations allowed = 0;
  Operations denied = 0;
};

void Acls::tally(const Identity& who, Resource resource, Pattern pattern, std::string_view name,
                 Tally& found) const {
  const auto is_of_it = [&](const auto& entry) {
    return entry != ordered_.end() && entry->first.first.resource == resource &&
           entry->first.first.pattern == pattern && entry->first.first.name == name;
  };
  if (!is_of_it(ordered_.lower_bound(first_with(resource, pattern, name)))) return;
  found.has_acls = true;
  for (const std::string_view principal : {std::string_view(who.principal), everyone}) {
    for (auto next = ordered_.lower_bound(first_with(resource, pattern, name, principal));
         is_of_it(next) && next->first.first.principal == principal; ++next) {
      const Acl& acl = next->first.first;
      if (covers_host(acl.host, who.host))
        (acl.permission == Permission::allow ? found.allowed : found.denied) |= effect_of(acl);
    }
  }
}

// The first pattern that starts with a prefix shows how many longer prefixes can be passed over.
void Acls::tally_prefixes(const Identity& who, Resource resource, std::string_view name, Tally& found) const {
  for (size_t length = 0; length <= name.size(); ++length) {
    const auto next = ordered_.lower_bound(first_with(resource, Pattern::prefixed, name.substr(0, length)));
    if (next == ordered_.end() || next->first.first.resource != resource ||
        next->first.first.pattern != Pattern::prefixed)
      return;
    const std::string& pattern = next->first.first.name;
    const auto common = static_cast<size_t>(std::ranges::mismatch(pattern, name).in1 - pattern.begin());
    if (common < length) return;
    if (common == pattern.size()) tally(who, resource, Pattern::prefixed, pattern, found);
    length = common;
  }
}

Operations Acls::granted(const AccessPolicy& policy, const Identity& who, Resource resource,
                         std::string_view name) const {
  if (policy.exempts(who.principal)) return everything;
  Tally found;
  tally(who, resource, Pattern::literal, name, found);
  tally(who, resource, Pattern::literal, wildcard, found);
  tally_prefixes(who, resource, name, found);
  return !found.has_acls && policy.open_without_acls ? everything : found.allowed & ~found.denied;
}

bool Acls::grants_on_some(const AccessPolicy& policy, const Identity& who, Resource resource,
                          Operation operation) const {
  // No pattern is empty, so this finds only what holds for all names.
  if ((granted(policy, who, resource, "") & bit(operation)) != 0) return true;
  for (auto next = ordered_.lower_bound(first_with(resource, Pattern::literal, ""));
       next != ordered_.end() && next->first.first.resource == resource; ++next) {
    const Acl& acl = next->first.first;
    if (acl.permission != Permission::allow ||
        (acl.principal != who.principal && acl.principal != everyone) ||
        (effect_of(acl) & bit(operation)) == 0)
      continue;
    // A name under the prefix that no other ACL is likely to have.
    const std::string example = acl.pattern == Pattern::prefixed ? acl.name + '\n' : acl.name;
    if ((granted(policy, who, resource, example) & bit(operation)) != 0) return true;
  }
  return false;
}

}  // namespace skidway::metadata
