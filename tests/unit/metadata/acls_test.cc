#include "metadata/acls.h"

#include <gtest/gtest.h>

#include "runtime/random.h"

namespace skidway::metadata {
namespace {

const AccessPolicy closed{.enforced = true, .super_users = {"User:root"}};
const Identity alice{"User:alice", "10.1.2.3"};

class AclsTest : public testing::Test {
 protected:
  void add(Permission permission, Operation operation, std::string name, Pattern pattern = Pattern::literal,
           std::string host = "*") {
    acls.add(random.uuid(), {Resource::topic, pattern, std::move(name), alice.principal, std::move(host),
                             operation, permission});
  }
  bool allows(Operation operation, std::string_view name, const Identity& who = alice,
              const AccessPolicy& policy = closed) const {
    return (acls.granted(policy, who, Resource::topic, name) & bit(operation)) != 0;
  }

  runtime::Random random{1};
  Acls acls;
};

TEST_F(AclsTest, AnAllowanceImpliesALookAndADenialImpliesNothing) {
  add(Permission::allow, Operation::write, "t");
  add(Permission::allow, Operation::alter_configs, "t");
  add(Permission::deny, Operation::write, "*");
  EXPECT_EQ(acls.granted(closed, alice, Resource::topic, "t"),
            bit(Operation::describe) | bit(Operation::alter_configs) | bit(Operation::describe_configs));
  EXPECT_EQ(acls.granted(closed, alice, Resource::group, "t"), 0);
}

TEST_F(AclsTest, OnlyAResourceWithoutAnyIsOpenByDefault) {
  const AccessPolicy open{.enforced = true, .open_without_acls = true};
  const Identity bob{"User:bob", alice.host};
  add(Permission::allow, Operation::read, "pay", Pattern::prefixed);
  EXPECT_TRUE(allows(Operation::write, "pa", bob, open));
  EXPECT_FALSE(allows(Operation::read, "payments", bob, open));
  EXPECT_FALSE(allows(Operation::write, "pa", bob));
  EXPECT_TRUE(allows(Operation::write, "payments", {"User:root", ""}));
}

TEST_F(AclsTest, AHostIsAnAddressInAnySpellingOrARange) {
  add(Permission::allow, Operation::read, "t", Pattern::literal, "10.0.0.0/9");
  add(Permission::allow, Operation::read, "t", Pattern::literal, "0:0:0:0:0:0:0:1");
  for (const char* host : {"10.127.255.255", "::1"})
    EXPECT_TRUE(allows(Operation::read, "t", {alice.principal, host})) << host;
  for (const char* host : {"10.128.0.0", "::2", "a00::", ""})
    EXPECT_FALSE(allows(Operation::read, "t", {alice.principal, host})) << host;
}

TEST_F(AclsTest, SomeTopicIsWritableUnlessEveryAllowanceIsDenied) {
  const auto writes_some = [&] {
    return acls.grants_on_some(closed, alice, Resource::topic, Operation::write);
  };
  EXPECT_FALSE(writes_some());
  add(Permission::allow, Operation::write, "pay", Pattern::prefixed);
  add(Permission::deny, Operation::write, "pay");
  EXPECT_TRUE(writes_some());
  add(Permission::deny, Operation::all, "p", Pattern::prefixed);
  EXPECT_FALSE(writes_some());
}

TEST_F(AclsTest, TheIndexAgreesWithAWalkOverAllOfThem) {
  const auto any_name = [&](uint64_t shortest) {
    std::string name;
    for (uint64_t length = shortest + random.below(5); length > 0; --length)
      name += "ab*"[random.below(random.one_in(9) ? 3 : 2)];
    return name;
  };
  const std::array<std::string, 3> principals = {"User:alice", "User:bob", "User:*"};
  std::vector<std::pair<Uuid, Acl>> all;
  for (int step = 0; step < 3000; ++step) {
    if (all.size() > random.below(30)) {
      std::swap(all[random.below(all.size())], all.back());
      acls.remove(all.back().first);
      all.pop_back();
    } else {
      all.emplace_back(random.uuid(), Acl{random.one_in(4) ? Resource::group : Resource::topic,
                                          random.one_in(2) ? Pattern::literal : Pattern::prefixed,
                                          any_name(1), principals[random.below(3)], "*", Operation::create,
                                          random.one_in(4) ? Permission::deny : Permission::allow});
      acls.add(all.back().first, all.back().second);
    }
    const std::string name = any_name(0);
    std::set<Permission> found;
    for (const auto& [id, acl] : all) {
      const bool covers =
          acl.pattern == Pattern::prefixed ? name.starts_with(acl.name) : acl.name == name || acl.name == "*";
      if (covers && acl.resource == Resource::topic && acl.principal != "User:bob")
        found.insert(acl.permission);
    }
    ASSERT_EQ(allows(Operation::create, name), found == std::set{Permission::allow}) << name;
    const AclFilter exact{Resource::topic, Pattern::prefixed, name, principals[random.below(3)]};
    ASSERT_EQ(std::ssize(acls.matching(exact)),
              std::ranges::count_if(all, [&](const auto& entry) { return exact.matches(entry.second); }));
  }
}

}  // namespace
}  // namespace skidway::metadata
